package e2e

import (
	"testing"

	"github.com/muster-hpc/muster/test/rig"
)

// The nodes have one core, so a library that went by the host's would start more workers.
func TestWorkflowLibrariesSizeTheirWorkersByTheNode(t *testing.T) {
	t.Parallel()
	tools := rig.FindJobTools(t)
	m := rig.Start(t, tools.YAML()+"instanceTypes: [{name: one, vcpus: 1, memoryMiB: 1024}]")
	c := m.CreateCluster("workflows", withAccounting) // submitit and Parsl ask sacct
	c.CreateQueue("batch", rig.Settings("Default=YES"), c.CreateGroup("compute", 0, 3, rig.OfType("one"), m.UserData(tools.Mount())))
	m.Run("cp", "testdata/workflows/.", c.Name+":")
	c.UntilSh("test -x '"+tools.Prefix+"/bin/python' && echo mounted", "mounted")

	got := c.Sh(tools.Activate() + `for library in dask submitit parsl; do
		python with_$library.py >$library.out 2>$library.err || cat $library.err >>$library.out &
	done
	wait
	grep '' dask.out submitit.out parsl.out`)
	equal(t, "the sizes that they find", got, "dask.out:1 1 1024 1\nsubmitit.out:1 1\nparsl.out:1 1")
}
