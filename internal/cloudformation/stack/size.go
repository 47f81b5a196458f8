package stack

import (
	"sync/atomic"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// These bound a stack together with those nested in it.
const (
	maxResources = 2500
	maxTextBytes = 16 << 20
)

// treeSize is counted in a plan, and again as the plan is carried out: a
// template whose URL depends on a new resource is first seen only then.
type treeSize struct{ textBytes, resources atomic.Int64 }

func (t *treeSize) add(root *Stack, textBytes, resources int) error {
	const fix = "split it into stacks that share values by exports"
	if t.textBytes.Add(int64(textBytes)) > maxTextBytes {
		return fault.Quota(root.atFault(), "the stack's templates come to more than %d MiB in all; "+fix, maxTextBytes>>20)
	}
	if t.resources.Add(int64(resources)) > maxResources {
		return fault.Quota(root.atFault(), "the stack and those nested in it have more than %d resources; "+fix, maxResources)
	}
	return nil
}
