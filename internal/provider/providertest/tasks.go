package providertest

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/provider"
)

func (s clusterSuite) task(command []string) provider.Task {
	return provider.Task{Image: s.Image, Command: command, MemoryMiB: 128}
}

func (s clusterSuite) tasks() {
	full := s.spec("i-1", "a")
	full.Limits = s.Provider.Capabilities().Capacity
	instance := s.launch(full)

	var group sync.WaitGroup
	for code := range 4 {
		group.Go(func() {
			want := provider.Exit{Code: code, Output: fmt.Sprintln("task", code)}
			if got, err := s.Provider.RunTask(s.Context(), s.task(s.TaskCommand(want))); got != want || err != nil {
				s.Errorf("RunTask on a full host = %+v, %v, want %+v", got, err, want)
			}
		})
	}
	group.Wait()
	_, err := s.Provider.RunTask(s.Context(), s.task(nil))
	s.refused("a task with no command", err)
	s.wantRunning(instance)
}

func (s clusterSuite) killedTask() {
	command, written := s.EndlessTask("so far\n")
	ctx, kill := context.WithCancel(s.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer kill()
	running.Go(func() {
		if exit, err := s.Provider.RunTask(ctx, s.task(command)); err != nil || exit != (provider.Exit{Code: 137, Output: "so far\n"}) {
			s.Errorf("a killed task gave %+v, %v, want SIGKILL's code and its output", exit, err)
		}
	})
	select {
	case <-written:
	case <-time.After(s.patience):
		s.Fatal("the task did not start")
	}
	s.wantRunning()
	s.must(s.Provider.DeleteNetwork(s.Context(), networkID))
}
