package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/muster-hpc/muster/test/rig"
)

func TestFirstClusterPageRunsAsWritten(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/getting-started/first-cluster.md")
	if err != nil {
		t.Fatal(err)
	}
	script := "cd " + t.TempDir() + "\nPATH=" + filepath.Dir(rig.Binary()) + ":$PATH\n"
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script += string(block[1])
	}
	result := rig.New(t, "").TryProgram("", "bash", "-ec", script)
	equal(t, "the exit status, after "+result.Stderr, result.Code, 0)
	contains(t, result.Stdout, "Hello from compute-1", "Hello from compute-2", "greet: exit code 0", "its state is deleted")
}
