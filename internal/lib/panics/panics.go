// Package panics turns a panic into an error, so that a bug in the work for one cluster stops no other.
package panics

import (
	"fmt"
	"runtime/debug"
)

// Error is a panic that Catch has caught. Its message leaves the stack out, which is for the log.
type Error struct {
	Value any
	Stack string
}

func (e *Error) Error() string { return fmt.Sprintf("internal error: %v", e.Value) }

// Catch returns work's error, or its panic as an *Error. It does not reach into the goroutines that work starts.
func Catch(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Error{value, string(debug.Stack())}
		}
	}()
	return work()
}
