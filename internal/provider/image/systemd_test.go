package image

import "testing"

func TestSystemdImageFollowsItsBase(t *testing.T) {
	s := newStore(t)
	_, err := s.Get(SystemdID)
	wantError(t, err, "`muster image build systemd`")

	ensure := func(base entry, content string) Image {
		img, err := s.ensureStock(t.Context(), SystemdName, systemdRecipe(base), nil, tinyTree(content))
		must(t, err)
		return img
	}
	var old, rebuilt entry
	old.descriptor.Digest, rebuilt.descriptor.Digest = "sha256:1", "sha256:2"
	first, cached, second := ensure(old, "1"), ensure(old, "2"), ensure(rebuilt, "3")
	if first.ID != SystemdID || second.ID != SystemdID || cached != first || second.Digest == first.Digest {
		t.Errorf("got %+v, then %+v, and on a new base %+v", first, cached, second)
	}
	wantNames(t, s, SystemdName)
}

func TestSystemdImageSparesAUsersOfThatName(t *testing.T) {
	s := newStore(t)
	if own := addTiny(t, s, SystemdName, "", "mine"); own.ID == SystemdID {
		t.Error("it has the stock id")
	}
	_, err := s.EnsureStock(t.Context(), SystemdName, nil)
	wantError(t, err, "an image of your own")
}
