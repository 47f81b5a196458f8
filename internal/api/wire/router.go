package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"

	"github.com/muster-hpc/muster/internal/lib/mask"
)

// RouterOptions configures a Router.
type RouterOptions struct {
	Keys Keyring
	// Screen, if set, may refuse a known key for where its request came in.
	Screen func(context.Context, Caller) *Refusal
	// Services maps a signing name, such as "pcs", to its service.
	Services map[string]Service
	// RequestsPerSecond limits each operator's key, with a burst of one
	// second's worth. Zero means no limit.
	RequestsPerSecond int
	// Sensitive, if set, has the values that replies mask.
	Sensitive *mask.Set
	Log       *slog.Logger
}

// Router serves every API on one port.
type Router struct {
	options  RouterOptions
	throttle throttle
	denials  *rate.Limiter
}

// NewRouter returns a Router.
func NewRouter(options RouterOptions) *Router {
	return &Router{
		options: options, denials: rate.NewLimiter(1, denialBurst),
		throttle: throttle{perSecond: options.RequestsPerSecond, limiters: map[string]*rate.Limiter{}},
	}
}

func (router *Router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := uuid.NewString()
	w.Header().Set("X-Amzn-Requestid", id)

	sig, refusal := parseSignature(r)
	service, known := router.options.Services[sig.service]
	if !known {
		service = guessProtocol(r, sig.service)
		if s3 := router.options.Services["s3"]; s3 != nil && sig.service == "" && strings.Contains(r.UserAgent(), "s3") {
			service = s3 // an unsigned request shows its service nowhere else
		}
	}
	if !known && refusal == nil {
		served := strings.Join(slices.Sorted(maps.Keys(router.options.Services)), ", ")
		refusal = &Refusal{Unsupported, fmt.Sprintf("Muster does not support the service %.40q; it serves %s", sig.service, served)}
	}
	request := &Request{HTTP: r, Region: sig.region, ID: id, router: router}
	body := &patientBody{w: w, r: r}
	if refusal == nil {
		refusal = router.admit(w, request, sig, service, body)
	}
	if request.Payload != nil {
		defer body.drain()
	}
	if refusal != nil {
		service.Refuse(w, id, *refusal)
		return
	}
	defer func() {
		if cause := recover(); cause != nil {
			service.Refuse(w, id, InternalError(router.options.Log, id, fmt.Errorf("panic: %v\n%s", cause, debug.Stack())))
		}
	}()
	service.Serve(router.masking(w, request.Caller, service), request)
}

// admit fills in the request's caller, and its body or payload. The cheap checks
// come first, so that a stranger cannot make the server read a body.
func (router *Router) admit(w http.ResponseWriter, r *Request, sig signature, service Service, body *patientBody) *Refusal {
	if refusal := sig.checkTime(time.Now()); refusal != nil {
		return refusal
	}
	secret, caller, err := router.options.Keys(r.HTTP.Context(), sig.accessKeyID)
	if err != nil {
		return new(InternalError(router.options.Log, r.ID, err))
	}
	if secret == "" {
		return &Refusal{UnknownKey, fmt.Sprintf("the access key %.40q is not one of this Muster's; run `eval \"$(muster env)\"`", sig.accessKeyID)}
	}
	if screen := router.options.Screen; screen != nil {
		if refusal := screen(r.HTTP.Context(), caller); refusal != nil {
			return refusal
		}
	}
	caller.service = sig.service
	r.Caller = caller

	var refusal *Refusal
	if _, streams := service.(Streamer); streams {
		body.greet()
		r.Payload, refusal = sig.openPayload(r.HTTP, body, secret)
	} else {
		refusal = readBody(w, r, sig, secret)
	}
	if refusal != nil {
		return refusal
	}
	if refusal = router.throttle.admit(caller); refusal != nil {
		w.Header().Set("Retry-After", "1")
	}
	return refusal
}

// readBody fills in the request's body, and verifies its signature.
func readBody(w http.ResponseWriter, r *Request, sig signature, secret string) *Refusal {
	var err error
	r.Body, err = io.ReadAll(http.MaxBytesReader(w, r.HTTP.Body, MaxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		// A client that is still sending would see a reset in place of the reply.
		_, _ = io.CopyN(io.Discard, r.HTTP.Body, drainBytes)
		return &Refusal{TooLarge, fmt.Sprintf("the request body is larger than the limit of %d bytes; send less", MaxBodyBytes)}
	} else if err != nil {
		return &Refusal{Unreadable, "the request body did not arrive whole: " + err.Error()}
	}
	return sig.verify(r.HTTP, r.Body, secret)
}
