package agent

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"slices"

	"github.com/muster-hpc/muster/internal/agent/relay"
	"github.com/muster-hpc/muster/internal/lib/reaper"
	"github.com/muster-hpc/muster/internal/protocol/link"
	"github.com/muster-hpc/muster/internal/protocol/nodepath"
)

// runRelayed runs the agent in this process, which must stay the instance's
// first. Any other command, such as a function's, is a child whose exit code is passed on.
func runRelayed(command []string) error {
	if len(command) == 0 {
		return errors.New("the relay needs a command to run")
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	toServer, err := relay.New(os.Getenv(link.ServerVariable), os.Getenv(link.AuthorityVariable), log)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", link.RelayAddress)
	if err != nil {
		return err
	}
	go toServer.Serve(listener)
	if slices.Equal(command, nodepath.AgentCommand) {
		return Main(nil)
	}

	child := exec.Command(command[0], command[1:]...)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	exited, err := reaper.New(nil).Start(child)
	if err != nil {
		return err
	}
	os.Exit(<-exited)
	return nil
}
