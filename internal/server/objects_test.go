package server

import (
	"path"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/apitest"
	"github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/protocol/stockscripts"
)

// Long messages are shortened, so this fails once there are too many scripts to list.
func TestMissingStockScriptListsEveryOther(t *testing.T) {
	store := apitest.Call(s3.Open(s3.Options{Dir: t.TempDir(), BuiltIn: stockBucket})).OK(t)
	const missing = "aws-pcs-node-lifecycle-scripts/configure-ldaps-v1-latest.sh"
	_, err := store.Head(t.Context(), s3.Ref{Bucket: "aws-pcs-repo-ap-southeast-2", Key: missing})
	if err == nil || !strings.Contains(err.Error(), missing) {
		t.Fatalf("got %v, want an error that names the key", err)
	}
	for key := range stockscripts.Objects() {
		if path.Ext(key) == ".sh" && !strings.Contains(err.Error(), path.Base(key)) {
			t.Errorf("%q lacks %s", err, key)
		}
	}
}
