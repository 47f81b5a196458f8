package script

import (
	"strings"
	"testing"
)

func TestNormalise(t *testing.T) {
	for _, c := range []struct{ name, text, want, defects string }{
		{"sound", "#!/bin/sh\nprintf 'a\r\n'\n", "#!/bin/sh\nprintf 'a\r\n'\n", ""},
		{"a program", "\x7fELF\r\n", "\x7fELF\r\n", ""},
		{"CRLF", "#!/bin/sh\r\necho\r\n", "#!/bin/sh\necho\n", "has Windows (CRLF) line ends"},
		{"CR", "#!/bin/sh\recho\r", "#!/bin/sh\necho\n", "has CR line ends"},
		{"a mark", "\xef\xbb\xbf#!/bin/sh\n", "#!/bin/sh\n", "starts with a byte-order mark"},
		{"UTF-16", "\xff\xfe#\x00!\x00x\x00\r\x00\n\x00", "#!x\n", "is saved as UTF-16, has Windows (CRLF) line ends"},
		{"no shebang", "echo\n#!/bin/zsh\n", "#!/bin/bash\necho\n#!/bin/zsh\n", "has no #! on its first line"},
		{"a late shebang", "\n# licence\n  #!/usr/bin/python3\nprint()\n", "#!/usr/bin/python3\n\n# licence\nprint()\n", "has no #! on its first line"},
		{"empty", "", "#!/bin/bash\n", "has no #! on its first line"},
	} {
		got, defects := Normalise([]byte(c.text))
		if string(got) != c.want || strings.Join(defects, ", ") != c.defects {
			t.Errorf("%s: got %q with %q, want %q with %q", c.name, got, defects, c.want, c.defects)
		}
	}
}
