package provider

import (
	"context"
)

// Tasks runs programs that are not trusted, such as a custom resource's function.
type Tasks interface {
	// RunTask runs a task to its end, and returns once nothing of it is left.
	// If ctx ends first the task is killed, which is an Exit like any other.
	// Unlike an instance, a task ends with the process that started it.
	RunTask(ctx context.Context, task Task) (Exit, error)
}

// TaskDir is where a task starts, and where its Files are.
const TaskDir = "/var/task"

// Task is a program that is run once and not trusted. It is not root and
// cannot become root, can write only to /tmp and /dev/shm, and can reach
// nothing but Endpoint, whatever instances can. It is in no network, List does
// not show it, and it does not count against Capacity.
type Task struct {
	// Image is an id in the image store.
	Image   string
	Command []string
	// Env is the whole environment, as NAME=VALUE.
	Env []string
	// Files are put in TaskDir. The keys are plain file names.
	Files map[string][]byte
	// MemoryMiB caps the processes and what they write, together.
	MemoryMiB int
	// Placed, unless it is nil, is called by a provider that LaunchesLater once the task runs.
	Placed func()
}
