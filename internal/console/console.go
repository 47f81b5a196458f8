// Package console is Muster's web console. It is a client of the API, as the
// command line is, and signs each call with the key that signed the browser in.
//
// Every address answers a browser with the same empty shell. The shell's script
// then asks the same address for its page, with the session's token in a header,
// and asks again every few seconds.
//
// The files named *_templ.go are generated from *.templ by `make generate`.
package console

import (
	"crypto/rand"
	"embed"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/pcs/history"
)

// Path is where the console is. No bucket's name has an underscore.
const Path = "/_console/"

//go:embed assets/*.css assets/*.js assets/*.svg
var assets embed.FS

// Keys finds the keys of operators. *access.Keyring implements it.
type Keys interface {
	Find(id string, now time.Time) (access.Grant, bool)
}

// Options configures a Console.
type Options struct {
	// Endpoint is the API's.
	Endpoint string
	Keys     Keys
	// Names are the host names, besides localhost, by which a browser may ask for it.
	Names   []string
	Version string
	Log     *slog.Logger
}

// Console serves the addresses under Path.
type Console struct {
	options  Options
	routes   http.Handler
	sessions *sessions
	costs    *memory[costsKey, history.CostReport]
	boots    *memory[string, boot]
}

// New returns a Console that nobody is signed in to.
func New(options Options) *Console {
	c := &Console{
		options: options, sessions: newSessions(),
		costs: newMemory[costsKey, history.CostReport](), boots: newMemory[string, boot](),
	}
	mux := http.NewServeMux()
	for pattern, load := range map[string]func(visit) (page, error){
		"{$}":                                     visit.overview,
		"clusters/{cluster}":                      visit.cluster,
		"clusters/{cluster}/jobs":                 visit.jobs,
		"clusters/{cluster}/jobs/{job}":           visit.job,
		"clusters/{cluster}/nodes/{node}":         visit.node,
		"clusters/{cluster}/instances":            visit.instances,
		"clusters/{cluster}/instances/{instance}": visit.instance,
		"stacks":                  visit.stacks,
		"stacks/{region}/{stack}": visit.stack,
		"costs":                   visit.costs,
		"":                        visit.missing,
	} {
		mux.Handle("GET "+Path+pattern, c.page(load))
	}
	for name, act := range map[string]func(visit) (string, error){
		"resize": visit.resize, "resume": visit.resume, "cancel": visit.cancel,
		"drain": visit.drain, "undrain": visit.undrain, "replace": visit.replace,
	} {
		mux.Handle("POST "+actionPath(name), c.action(act))
	}
	mux.HandleFunc("POST "+Path+"sign-in", c.signIn)
	mux.HandleFunc("POST "+Path+"sign-out", c.signOut)
	mux.Handle("GET "+Path+"assets/{file}", http.StripPrefix(Path, http.FileServerFS(assets)))
	c.routes = http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxFormBytes))
	return c
}

const maxFormBytes = 8 << 10

// Before returns a handler that serves the console's addresses, and leaves the others to the API.
func (c *Console) Before(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// On a bucket's own host, a signed request's path may be any object's key.
		signed := r.Header.Get("Authorization") != "" || strings.Contains(r.URL.RawQuery, "Signature=")
		switch {
		case !signed && strings.HasPrefix(r.URL.Path+"/", Path):
			c.serve(w, r)
		case !signed && r.URL.Path == "/" && r.Method == http.MethodGet && strings.HasPrefix(r.Header.Get("Accept"), "text/html"):
			http.Redirect(w, r, Path, http.StatusFound)
		default:
			// An object may be HTML, and any job can write one. In a sandbox it has no origin and runs no script.
			w.Header().Set("Content-Security-Policy", "sandbox")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			api.ServeHTTP(w, r)
		}
	})
}

// closedPolicy allows nothing. The shell adds its own two files to it, by a nonce
// and not by 'self', which would also allow any object that is a script.
const closedPolicy = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

func (c *Console) serve(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy": closedPolicy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
		"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store",
	} {
		w.Header().Set(name, value)
	}
	if host, _ := splitHost(r); !c.answersTo(host) {
		http.Error(w, fmt.Sprintf("The console does not answer to the name %.100q. Use the link from `muster console`, or add the name to tls.names in muster.yaml.", host),
			http.StatusMisdirectedRequest)
		return
	}
	c.routes.ServeHTTP(w, r)
}

func splitHost(r *http.Request) (host, port string) {
	host, port, err := net.SplitHostPort(r.Host)
	if err != nil {
		return strings.Trim(r.Host, "[]"), ""
	}
	return host, port
}

// answersTo keeps out a site whose name has been pointed at this server. An address cannot be.
func (c *Console) answersTo(host string) bool {
	_, err := netip.ParseAddr(host)
	is := func(name string) bool { return strings.EqualFold(name, host) }
	return err == nil || is("localhost") || slices.ContainsFunc(c.options.Names, is)
}

func (c *Console) serveShell(w http.ResponseWriter, r *http.Request) {
	nonce := rand.Text()
	w.Header().Set("Content-Security-Policy", fmt.Sprintf("%s; script-src 'nonce-%s'; style-src 'nonce-%[2]s'; connect-src 'self'; img-src 'self'", closedPolicy, nonce))
	c.render(w, r, http.StatusOK, shell(nonce))
}
