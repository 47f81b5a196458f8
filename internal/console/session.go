package console

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api/client"
)

const (
	linkLife    = 2 * time.Minute
	sessionLife = 12 * time.Hour
	// mostPerKey bounds a key's links, and its sessions. One more ends the oldest.
	mostPerKey = 64

	// tokenHeader has the session's token, and marks a request as the script's.
	tokenHeader = "X-Muster-Console"
)

// A session has two halves, and each is of no use without the other. A browser
// sends the cookie to every port of the host, where another user may listen. It
// keeps the token for this port alone, but where a script could read it. No other
// site can send the token, so it is the defence against forged requests too.
type halves struct{ cookie, token string }

// digest is what secrets are looked up by, so that the time taken says nothing of them.
type digest [sha256.Size]byte

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

func (h halves) digest() digest { return digestOf(h.cookie + " " + h.token) }

// pass is a link or a session.
type pass struct {
	keyID   string
	expires time.Time
	// opened is the session that a link was used for.
	opened digest
}

type passes map[digest]pass

func (p passes) add(secret digest, added pass) {
	maps.DeleteFunc(p, func(_ digest, old pass) bool { return time.Now().After(old.expires) })
	var oldest digest
	count := 0
	for d, old := range p {
		if old.keyID == added.keyID {
			if count++; count == 1 || old.expires.Before(p[oldest].expires) {
				oldest = d
			}
		}
	}
	if count >= mostPerKey {
		delete(p, oldest)
	}
	p[secret] = added
}

func (p passes) find(secret digest) (pass, bool) {
	found, known := p[secret]
	return found, known && time.Now().Before(found.expires)
}

// sessions are kept in memory alone, so a restart ends them.
type sessions struct {
	mu          sync.Mutex
	links, open passes
}

func newSessions() *sessions { return &sessions{links: passes{}, open: passes{}} }

// Invite returns a link that signs one browser in with a key.
func (c *Console) Invite(keyID string) client.ConsoleLink {
	ticket, expires := rand.Text(), time.Now().Add(linkLife)
	c.sessions.mu.Lock()
	defer c.sessions.mu.Unlock()
	c.sessions.links.add(digestOf(ticket), pass{keyID: keyID, expires: expires})
	// A browser sends no fragment, so neither a log nor a chat's preview gets the ticket.
	return client.ConsoleLink{Path: Path + "#sign-in=" + ticket, ExpiresAt: expires.UTC()}
}

var (
	errLinkExpired = errors.New("that sign-in link has expired, or is not this server's")
	errLinkUsed    = errors.New("that sign-in link had been used already, so the session that it opened has been ended")
)

// redeem opens a session, unless the browser has the link's already. A link that
// comes from two browsers may have been stolen, and then neither keeps a session.
func (s *sessions) redeem(ticket string, had halves) (halves, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	link, good := s.links.find(digestOf(ticket))
	switch {
	case !good:
		return halves{}, errLinkExpired
	case link.opened == had.digest():
		return had, nil
	case link.opened != digest{}:
		delete(s.open, link.opened)
		return halves{}, errLinkUsed
	}
	session := halves{rand.Text(), rand.Text()}
	link.opened = session.digest()
	s.links[digestOf(ticket)] = link
	delete(s.open, had.digest())
	s.open.add(session.digest(), pass{keyID: link.keyID, expires: time.Now().Add(sessionLife)})
	return session, nil
}

func (s *sessions) keyOf(session halves) (keyID string, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, open := s.open.find(session.digest())
	return found.keyID, open
}

func (s *sessions) end(session halves) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, session.digest())
}

// cookieFor is named after the port, since one host may have several installations.
func cookieFor(r *http.Request, value string, life time.Duration) *http.Cookie {
	_, port := splitHost(r)
	return &http.Cookie{
		Name: "muster-console" + port, Value: value, Path: Path, MaxAge: int(life.Seconds()),
		HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteStrictMode,
	}
}

func halvesOf(r *http.Request) halves {
	session := halves{token: r.Header.Get(tokenHeader)}
	if cookie, err := r.Cookie(cookieFor(r, "", 0).Name); err == nil {
		session.cookie = cookie.Value
	}
	return session
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	session, err := c.sessions.redeem(r.PostFormValue("ticket"), halvesOf(r))
	if err != nil {
		http.Error(w, sentence(err.Error()), http.StatusUnauthorized)
		return
	}
	http.SetCookie(w, cookieFor(r, session.cookie, sessionLife))
	say(w, session.token)
}

func (c *Console) signOut(w http.ResponseWriter, r *http.Request) {
	c.sessions.end(halvesOf(r))
	http.SetCookie(w, cookieFor(r, "", -time.Second))
	say(w, "You have signed out.")
}

func say(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, text) // a browser that has gone needs no reply
}
