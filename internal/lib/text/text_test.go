package text

import (
	"strings"
	"testing"
)

func TestDecode(t *testing.T) {
	long := strings.Repeat("\xac\x20", 5000) // It grows by half as UTF-8.
	for _, c := range []struct{ name, data, want string }{
		{"nothing", "", ""},
		{"one byte", "\xff", "\xff"},
		{"UTF-8", "é\r\n", "é\r\n"},
		{"a mark", "\ufeffé\n", "é\n"},
		{"only a mark", "\ufeff", ""},
		{"a mark further on", "a\ufeff", "a\ufeff"},
		{"UTF-16LE", "\xff\xfe\xe9\x00\x3d\xd8\x00\xde", "é\U0001F600"},
		{"UTF-16BE", "\xfe\xff\x00\xe9\x00\n", "é\n"},
		{"long UTF-16", "\xff\xfe" + long, strings.Repeat("€", 5000)},
		{"UTF-16 that is cut short", "\xff\xfea\x00b", "a\ufffd"},
		{"a payload", "#!/bin/sh\n\x00\xff\xfe\r\x80", "#!/bin/sh\n\x00\xff\xfe\r\x80"},
		{"a payload after a mark", "\ufeff#!/bin/sh\n\x00\xff\x80", "#!/bin/sh\n\x00\xff\x80"},
	} {
		if got := Decode(c.data); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
		if got := Decode([]byte(c.data)); string(got) != c.want {
			t.Errorf("%s, as bytes: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestUnixLines(t *testing.T) {
	if got, want := UnixLines("a\r\nb\rc\n\r\n"), "a\nb\nc\n\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
