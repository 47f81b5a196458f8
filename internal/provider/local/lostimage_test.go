package local_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/provider/local"
)

func TestOnlyTheDeletionOfItsImageEndsAnInstance(t *testing.T) {
	in := install(t, local.EgressNone)
	in.network("one", "deleted", "moved")
	// Each instance gets a top layer of its own, at the same path.
	top := in.rootfs.Layers[0]
	moved := in.start(guestSpec("one", "moved"))
	must(t, os.Rename(top, top+"-elsewhere"))
	must(t, os.Mkdir(top, 0o755))
	deleted := in.start(guestSpec("one", "deleted"))

	must(t, in.Close())
	must(t, os.Remove(top))
	eventually(t, func() error {
		if name, err := deleted.try("hostname"); err == nil {
			return fmt.Errorf("%s still answers", name)
		}
		return nil
	})
	in.reopen()
	eventually(t, func() error {
		if exit := in.list()[0].Exit; exit == nil || !strings.HasSuffix(exit.Output, "deleted from the image cache") {
			return fmt.Errorf("the instance's exit is %+v", exit)
		}
		return nil
	})
	moved.want("top", "read", "/top")
}
