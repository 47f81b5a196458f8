//go:build kubernetes

package kubernetes

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/muster-hpc/muster/test/rig"
	"github.com/muster-hpc/muster/test/testkube"
)

// smallCache returns an image cache with only "small", as the stock image would take minutes to move.
func smallCache(a chartAdmin) string {
	cache := a.t.TempDir()
	img, err := testkube.Busybox()
	a.Check(err)
	digest, err := img.Digest()
	a.Check(err)
	store, err := layout.Write(filepath.Join(cache, "images", "oci"), empty.Index)
	a.Check(err)
	a.Check(store.AppendImage(img, layout.WithAnnotations(map[string]string{oci.AnnotationRefName: "small"})))
	users := filepath.Join(cache, "images", "users", digest.Hex)
	a.Check(os.MkdirAll(users, 0o700))
	a.Check(os.WriteFile(filepath.Join(users, "lock"), nil, 0o600)) // without a lock, the folder is not taken for Muster's
	manifest, err := img.Manifest()
	a.Check(err)
	for _, layer := range manifest.Layers { // an image whose layers are not unpacked counts as deleted
		a.Check(os.MkdirAll(filepath.Join(cache, "images", "layers", layer.Digest.Hex), 0o700))
	}
	return cache
}

func TestPushedAndExportedImagesRunInPods(t *testing.T) {
	t.Parallel()
	a := newChartAdmin(t)
	a.AWSEnv["MUSTER_CACHE"], a.AWSEnv["DOCKER_CONFIG"] = smallCache(a), t.TempDir()
	file := filepath.Join(t.TempDir(), "small.tar")
	exported := a.Run("image", "export", "small", file)
	a.must("", "ctr", "--address", filepath.Join(kube.Dir, testkube.Nodes[0], "containerd.sock"), "--namespace", "k8s.io", "images", "import", file)
	pushed := a.Try("", "image", "push", "small", testkube.Registry+"/small:mine", "--plain-http")
	wantWithin(t, pushed.Stderr, "kubernetes:\n  images:\n    ami-", ": "+testkube.Registry+"/small:mine@sha256:")

	// Each on its own node, so that neither has the other's layers.
	for i, reference := range []string{exported, pushed.Stdout} {
		a.kubectl("run", testkube.Nodes[i], "--image", reference, "--restart=Never", "--overrides", `{"spec": {"nodeName": "`+testkube.Nodes[i]+`"}}`,
			"--", "sh", "-c", "/opt/muster/bin/muster --version; stat -c '%u %a' /opt/muster/storage")
	}
	want := a.Run("--version") + "\n0 700"
	for _, pod := range testkube.Nodes {
		rig.UntilEqual(t, "the output of the Pod on "+pod, want, func() string {
			result := a.TryProgram("", "kubectl", "logs", "--namespace", a.namespace, pod)
			return result.Stdout + result.Stderr
		})
	}
}
