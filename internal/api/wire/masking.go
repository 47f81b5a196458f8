package wire

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/lib/mask"
)

// ownService is the signing name of Muster's own API, all of whose replies are views for people.
const ownService = "muster"

// maskingWriter has Reply hide sensitive values, so that no view need do it for itself.
type maskingWriter struct {
	http.ResponseWriter
	sensitive *mask.Set
	// messagesOnly leaves resources' properties true. Tools compare them with what they sent.
	messagesOnly bool
}

// Unwrap is for http.ResponseController.
func (w maskingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// masking returns the writer for a caller's reply. An instance's agent and a full key's objects need none.
func (router *Router) masking(w http.ResponseWriter, caller Caller, service Service) http.ResponseWriter {
	_, streams := service.(Streamer)
	if router.options.Sensitive.Empty() || caller.InstanceID != "" || streams && !caller.ReadOnly {
		return w
	}
	return maskingWriter{w, router.options.Sensitive, !caller.ReadOnly && caller.service != ownService}
}

func (w maskingWriter) mask(contentType string, body []byte) []byte {
	if strings.Contains(contentType, "json") {
		return mask.JSON(body, w.rewrite)
	}
	return mask.XML(body, func(path []string, text string) string {
		// XML does not mark its numbers as JSON does, and a client fails on one that it cannot read.
		if member, _ := memberOf(path); strings.Trim(text, "0123456789") == "" && !strings.HasSuffix(member, "value") {
			return text
		}
		return w.rewrite(path, text)
	})
}

// MaskView is for JSON of Muster's own API that does not go out through Reply.
func (r *Request) MaskView(document []byte) []byte {
	if r.router.options.Sensitive.Empty() {
		return document
	}
	return mask.JSON(document, maskingWriter{sensitive: r.router.options.Sensitive}.rewrite)
}

func (w maskingWriter) rewrite(path []string, text string) string {
	member, parent := memberOf(path)
	isMapOfUsers := parent == "tags" && member != "key"
	if w.messagesOnly && (isMapOfUsers || !endsInOneOf(member, messageMembers)) || !isMapOfUsers && endsInOneOf(member, namingMembers) {
		return text
	}
	if _, err := time.Parse(time.RFC3339, text); err == nil {
		return text
	}
	if member == "userdata" { // so that the rest of it can still be read
		if script, err := base64.StdEncoding.DecodeString(text); err == nil {
			text = base64.StdEncoding.EncodeToString([]byte(w.sensitive.Text(string(script))))
		}
	}
	return w.sensitive.Text(text)
}

// memberOf returns the last two names of a path in lower case, without those that XML gives lists' items.
func memberOf(path []string) (member, parent string) {
	for _, name := range slices.Backward(path) {
		switch {
		case name == "member" || name == "item":
		case member == "":
			member = strings.ToLower(name)
		default:
			return member, strings.ToLower(name)
		}
	}
	return member, ""
}

// The members of replies, by the ends of their names.
const (
	// messageMembers tell what went wrong, and may quote anything.
	messageMembers = "message reason"
	// namingMembers name things, and clients act on them. They are not masked, or
	// a value that happens to be a cluster's name or a state would break those clients.
	namingMembers = `id ids identifier arn arns name names key token marker next etag prefix path url endpoint listen cursor authority
		type status state kind code action stage region zone version egress settings cluster group groups queue node stack`
)

func endsInOneOf(member, endings string) bool {
	for ending := range strings.FieldsSeq(endings) {
		if strings.HasSuffix(member, ending) {
			return true
		}
	}
	return false
}
