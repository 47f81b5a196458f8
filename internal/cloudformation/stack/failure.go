package stack

import (
	"errors"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/template"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// A pass ends in one of three kinds of error: errHalted; a *failure, which has
// been stored; or any other, which is the store's, and has the pass tried again.

var errHalted = errors.New("the operation goes no further")

// failure is why a resource or a stack is not as it should be. It holds no secret.
type failure struct{ reason string }

func (f *failure) Error() string { return f.reason }

func isFailure(err error) bool {
	_, ok := errors.AsType[*failure](err)
	return ok
}

// isInternal reports whether an error that ended a pass is neither a halt nor a failure.
func isInternal(err error) bool { return err != nil && !isFailure(err) && !errors.Is(err, errHalted) }

// isUsers reports whether an error is for the user to fix.
func isUsers(err error) bool {
	_, isFault := errors.AsType[*fault.Error](err)
	_, isProblem := errors.AsType[template.Problems](err)
	return isFault || isProblem
}

// graver returns the earlier of two errors, unless the later is of a graver kind.
func graver(earlier, later error) error {
	if earlier == nil || errors.Is(earlier, errHalted) && later != nil || isInternal(later) && !isInternal(earlier) {
		return later
	}
	return earlier
}

const maxReasonBytes = 4000

// bounded cuts the middle of a long reason, which ends with the fix.
func bounded(reason string) string {
	if len(reason) <= maxReasonBytes {
		return reason
	}
	return strings.ToValidUTF8(reason[:maxReasonBytes/2]+" … "+reason[len(reason)-maxReasonBytes/2:], "")
}
