package mask

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"html"
	"strings"
)

// Rewrite returns what is to be shown of a text in a document. Path has the names of the members that lead to it.
type Rewrite func(path []string, text string) string

// JSON rewrites the strings of a sound JSON document, and keeps all else as it is written.
func JSON(document []byte, rewrite Rewrite) []byte {
	var out bytes.Buffer
	var path []string
	for len(document) > 0 {
		length := 1
		switch document[0] {
		case '{':
			path = append(path, "")
		case '}':
			path = path[:len(path)-1]
		case '"':
			length = stringLength(document)
			text := unquote(document[:length])
			if bytes.HasPrefix(bytes.TrimLeft(document[length:], " \t\r\n"), []byte(":")) {
				path[len(path)-1] = text
			} else if shown := rewrite(path, text); shown != text {
				quoted, _ := json.Marshal(shown) // a string always marshals
				out.Write(quoted)
				document = document[length:]
				continue
			}
		}
		out.Write(document[:length])
		document = document[length:]
	}
	return out.Bytes()
}

// stringLength returns that of the string at the start of a document, with its quotes.
func stringLength(document []byte) int {
	i := 1
	for document[i] != '"' {
		if document[i] == '\\' {
			i++
		}
		i++
	}
	return i + 1
}

func unquote(quoted []byte) (text string) {
	if !bytes.ContainsRune(quoted, '\\') {
		return string(quoted[1 : len(quoted)-1])
	}
	_ = json.Unmarshal(quoted, &text) // the document is sound
	return text
}

// XML rewrites the texts of a sound XML document, and keeps all else as it is written.
func XML(document []byte, rewrite Rewrite) []byte {
	var out bytes.Buffer
	var path []string
	for len(document) > 0 {
		escaped, rest, _ := bytes.Cut(document, []byte("<"))
		text := html.UnescapeString(string(escaped))
		if shown := rewrite(path, text); shown != text {
			_ = xml.EscapeText(&out, []byte(shown)) // a Buffer never fails
		} else {
			out.Write(escaped)
		}
		tag, after, isTag := bytes.Cut(rest, []byte(">"))
		if document = after; !isTag {
			break
		}
		out.WriteString("<" + string(tag) + ">")
		switch name, _, _ := strings.Cut(string(tag), " "); {
		case strings.HasPrefix(name, "/"):
			path = path[:max(0, len(path)-1)]
		case !strings.HasPrefix(name, "?") && !bytes.HasSuffix(tag, []byte("/")):
			path = append(path, name)
		}
	}
	return out.Bytes()
}
