package statedir

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
)

func TestKeyIsMadeOnceAndKeptPrivate(t *testing.T) {
	dir := Dir(t.TempDir())
	made, err := dir.EnsureKey()
	if again, againErr := dir.EnsureKey(); err != nil || againErr != nil || again != made || len(made.Secret) != 40 {
		t.Fatalf("got %v, %v, then %v, %v", made, err, again, againErr)
	}
	if info, err := os.Stat(dir.path(keyFile)); err != nil || info.Mode() != 0o600 {
		t.Errorf("the key's file: %v, %v", info, err)
	}
	if err := os.Truncate(dir.path(keyFile), 10); err != nil {
		t.Fatal(err)
	}
	if _, err := dir.EnsureKey(); err == nil || !strings.Contains(err.Error(), "key.json is damaged") {
		t.Errorf("a damaged key: got %v", err)
	}
}

func TestPurgeLeavesTheOperatorsFiles(t *testing.T) {
	dir := Dir(t.TempDir())
	_, keyErr := dir.EnsureKey()
	if err := errors.Join(keyErr, dir.SetLastServer(Server{}), os.MkdirAll(dir.ProviderDir()+"/volumes", 0o700),
		os.WriteFile(dir.path("muster.yaml"), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	if kept, err := dir.Purge(); len(kept) != 1 || err != nil {
		t.Fatalf("kept: %v, %v", kept, err)
	}
	if left, err := os.ReadDir(string(dir)); len(left) != 1 || left[0].Name() != "muster.yaml" {
		t.Errorf("left: %v, %v", left, err)
	}
}

func TestPurgeTakesAnUnfinishedWrite(t *testing.T) {
	dir := Dir(t.TempDir())
	unfinished, err := renameio.TempFile(string(dir), dir.path(keyFile))
	if err != nil {
		t.Fatal(err)
	}
	_, err = dir.Purge()
	if err := errors.Join(err, unfinished.Close()); err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(string(dir)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("left: %v, %v", left, err)
	}
}

func TestAnothersFilesAreNotReplaced(t *testing.T) {
	dir := Dir(t.TempDir())
	const foreign = `{"type": "service_account"}`
	older := dir.LogPath() + ".1"
	if err := errors.Join(os.WriteFile(dir.path(serverFile), []byte(foreign), 0o600), os.WriteFile(older, []byte(foreign), 0o600),
		os.WriteFile(dir.LogPath(), nil, 0o600), os.Truncate(dir.LogPath(), maxLogBytes)); err != nil {
		t.Fatal(err)
	}
	if _, err := dir.LastServer(); err == nil || !strings.Contains(err.Error(), "was not written by Muster") {
		t.Errorf("another's server.json: got %v", err)
	}
	log, err := dir.OpenLog()
	if err != nil {
		t.Fatal(err)
	}
	_ = log.Close()
	if text, err := os.ReadFile(older); string(text) != foreign {
		t.Errorf("another's server.log.1 has %.40q, %v", text, err)
	}
}
