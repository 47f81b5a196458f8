package panics

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestCatchReturnsAPanicWithItsStack(t *testing.T) {
	err := Catch(func() error { panic("a bug") })
	caught, ok := errors.AsType[*Error](err)
	if !ok || err.Error() != "internal error: a bug" || !strings.Contains(caught.Stack, "panics_test.go") {
		t.Errorf("got %#v, want the panic's value and where it happened", err)
	}
}

func TestCatchPassesAnErrorThrough(t *testing.T) {
	if err := Catch(func() error { return io.EOF }); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want the work's own error", err)
	}
}
