package image

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func TestStockImageHasDebiansUpdates(t *testing.T) {
	s := storeWithStock(t)
	stock, err := s.Get(DefaultName)
	must(t, err)
	if stock.UpdatedAt.IsZero() {
		t.Errorf("%+v has had no updates", stock)
	}
	layers, _ := startNode(t, s, DefaultID)
	sources := readLayered(t, layers, "etc/apt/sources.list.d/debian-updates.list")
	key := regexp.MustCompile(`signed-by=(\S+security\S+)\] \S+ trixie-security main`).FindStringSubmatch(sources)
	if key == nil || !strings.Contains(sources, " trixie-updates main") {
		t.Fatalf("apt's sources are:\n%s", sources)
	}
	readLayered(t, layers, key[1])
}

func TestFailedRefreshKeepsTheImage(t *testing.T) {
	mirror := httptest.NewServer(http.NotFoundHandler())
	defer mirror.Close()
	t.Setenv(mirrorVariable, strings.Replace(mirror.URL, "//", "//ann:sesame@", 1))
	t.Setenv(securityMirrorVariable, mirror.URL)
	t.Setenv("no_proxy", "127.0.0.1")
	s := storeWithStock(t)
	before, err := s.Get(DefaultName)
	must(t, err)

	var progress strings.Builder
	_, err = s.Refresh(t.Context(), &progress)
	wantError(t, err, "trixie-security", securityMirrorVariable)
	if told := progress.String() + err.Error(); strings.Contains(told, "sesame") {
		t.Errorf("the mirror's password is in:\n%s", told)
	}
	if after, err := s.EnsureUsable(t.Context(), &progress); err != nil || after != before {
		t.Errorf("got %+v and %v, want %+v", after, err, before)
	}
}

func TestASiteWithoutASecurityMirror(t *testing.T) {
	t.Setenv(securityMirrorVariable, noUpdates)
	s := newStore(t)
	tree, err := s.ensureStock(t.Context(), DefaultName, recipe(), nil, tinyTree("stock"))
	must(t, err)
	if img, err := s.EnsureDefault(t.Context(), nil); err != nil || img != tree || !img.UpdatedAt.IsZero() {
		t.Errorf("got %+v and %v, want %+v", img, err, tree)
	}
	_, err = s.Refresh(t.Context(), nil)
	wantError(t, err, securityMirrorVariable+" is none")
}

func TestSecurityMirrorIsTheHosts(t *testing.T) {
	for targets, want := range map[string]string{
		"Debian|Debian|https://m.example/debian/\nDebian|Debian-Security|http://s.example/security/\n": "http://s.example/security",
		"Debian|Debian|https://m.example/debian/\n":                                                    defaultSecurityMirror,
	} {
		if got := securityArchive.chooseMirror(targets).String(); got != want {
			t.Errorf("chose %s from %q, want %s", got, targets, want)
		}
	}
}
