package apitest

import (
	"errors"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// InTx runs a test's body in one transaction of a new store.
func InTx(t *testing.T, body func(*store.Tx)) {
	t.Helper()
	if err := DB(t).Update(t.Context(), func(tx *store.Tx) error { body(tx); return nil }); err != nil {
		t.Fatal(err)
	}
}

// WantNotFound fails the test unless err says that a resource of a type is missing, in a message with some words.
func WantNotFound(t *testing.T, err error, typ, words string) {
	t.Helper()
	f, ok := errors.AsType[*fault.Error](err)
	if !ok || f.Kind != fault.KindNotFound || f.Resource.Type != typ || !strings.Contains(f.Message, words) {
		t.Errorf("got %v, want a missing %s and the words %q", err, typ, words)
	}
}
