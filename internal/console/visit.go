package console

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/protocol/apiclient"
)

// visit is one request of a browser that is signed in.
type visit struct {
	console *Console
	request *http.Request
	key     access.Grant
	api     apiclient.Client
}

// admit looks the key up each time, so a session lasts no longer than its key.
func (c *Console) admit(r *http.Request) (visit, bool) {
	keyID, open := c.sessions.keyOf(halvesOf(r))
	if !open {
		return visit{}, false
	}
	key, known := c.options.Keys.Find(keyID, time.Now())
	api := client.New(apiclient.Access{
		Endpoint: c.options.Endpoint, Region: cmp.Or(r.PathValue("region"), account.DefaultRegion),
		AccessKeyID: keyID, SecretAccessKey: key.Secret,
	})
	return visit{c, r, key, api}, known
}

// ask calls an operation of Muster's own API, with the visitor's key.
func ask[Request, Reply any](v visit, operation client.Operation[Request, Reply], request Request) (Reply, error) {
	return operation.Call(v.request.Context(), v.api, request)
}

func (v visit) query(name string) string { return v.request.URL.Query().Get(name) }

// here is the page's own address with some of its query changed; see address.
func (v visit) here(changes ...string) string {
	return address(v.request.URL.EscapedPath(), v.request.URL.Query(), changes...)
}

// page is what goes into the frame.
type page struct {
	title   string
	section section
	body    templ.Component
	// refresh is how often it is asked for again. Zero means usualRefresh.
	refresh time.Duration
}

// section is an entry of the top bar, by its path.
type section string

const (
	sectionClusters section = Path
	sectionStacks   section = Path + "stacks"
	sectionCosts    section = Path + "costs"
)

const (
	usualRefresh = 2 * time.Second
	slowRefresh  = 5 * time.Second
)

func (c *Console) page(load func(visit) (page, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(tokenHeader) == "" {
			c.serveShell(w, r)
			return
		}
		v, admitted := c.admit(r)
		if !admitted {
			c.render(w, r, http.StatusUnauthorized, signedOut())
			return
		}
		status := http.StatusOK
		p, err := load(v)
		if err != nil {
			status = statusOf(err)
			title := "This page cannot be shown"
			if status == http.StatusNotFound {
				title = "Not found"
			}
			p = page{title: title, body: failure(title, sentence(err.Error()))}
		}
		c.render(w, r, status, frame(v, p, v.banner()))
	}
}

// refusal is an error of the console's own, in the form of the API's.
func refusal(status int, format string, args ...any) error {
	return &apiclient.ReplyError{Status: status, Message: fmt.Sprintf(format, args...)}
}

func statusOf(err error) int {
	if reply, ok := errors.AsType[*apiclient.ReplyError](err); ok {
		return reply.Status
	}
	return http.StatusBadGateway
}

func (visit) missing() (page, error) {
	return page{}, refusal(http.StatusNotFound, "the console has no page at this address")
}

// render sends nothing if the script has the same page already.
func (c *Console) render(w http.ResponseWriter, r *http.Request, status int, component templ.Component) {
	var body bytes.Buffer
	if err := component.Render(r.Context(), &body); err != nil {
		if r.Context().Err() == nil {
			c.options.Log.Error("cannot render a page of the console", "path", r.URL.Path, "error", err)
		}
		http.Error(w, "The page could not be made; the server's log says why.", http.StatusInternalServerError)
		return
	}
	tag := fmt.Sprintf(`W/"%.16x"`, sha256.Sum256(body.Bytes()))
	w.Header().Set("Etag", tag)
	if status == http.StatusOK && r.Header.Get("If-None-Match") == tag {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.WriteHeader(status)
		_, _ = body.WriteTo(w) // a browser that has gone needs no reply
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	w.WriteHeader(status)
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is a valid one
	_, _ = body.WriteTo(packed)
	_ = packed.Close()
}
