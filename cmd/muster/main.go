// Command muster is AWS Parallel Computing Service on your own machines.
package main

import (
	"fmt"
	"os"

	"github.com/muster-hpc/muster/internal/agent"
	"github.com/muster-hpc/muster/internal/cli"
	"github.com/muster-hpc/muster/internal/provider/local"
	"github.com/muster-hpc/muster/internal/server"
)

// The one binary is also each instance's first process, and the process that
// holds the local provider's namespaces. Muster starts those itself.
func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) > 0 && args[0] == "agent":
		err = agent.Main(args[1:])
	case len(args) == 2 && args[0] == server.SupervisorCommand:
		err = local.RunSupervisor(args[1])
	default:
		os.Exit(cli.Main(args))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "muster:", err)
		os.Exit(1)
	}
}
