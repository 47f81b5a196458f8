package function

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/lib/ids"
	"github.com/muster-hpc/muster/internal/provider"
)

const (
	// loadAllowance is what Lambda gives a function's code to load, besides its Timeout.
	loadAllowance = 10 * time.Second
	// afterAnswer is how long a function that has answered is waited for. Nearly
	// all end at once, and the output of one that failed is known only then.
	afterAnswer = 2 * time.Second
	// placingAllowance is for a provider that launches later to find a machine and pull the image.
	placingAllowance = 15 * time.Minute
)

// Tasks is what a Runner needs of a provider.
type Tasks interface {
	provider.Tasks
	Capabilities() provider.Capabilities
	Endpoint() string
}

// Runner calls functions. It keeps nothing that must outlast the server: a
// call that a crash cut is simply made again.
type Runner struct {
	tasks Tasks
	image string
	log   *slog.Logger
	// slots keeps a stack of many functions from running each so slowly that it times out.
	slots chan struct{}

	mu             sync.Mutex
	byToken, byKey map[string]*invocation
}

// NewRunner returns a Runner. The image has Python and boto3.
func NewRunner(tasks Tasks, image string, log *slog.Logger) *Runner {
	return &Runner{
		tasks: tasks, image: image, log: log, slots: make(chan struct{}, 4*runtime.NumCPU()),
		byToken: map[string]*invocation{}, byKey: map[string]*invocation{},
	}
}

// invocation is a call that is under way. Its key and URL last as long as its task.
type invocation struct {
	Call
	token, keyID, keySecret string

	// notices is guarded by the Runner's mu.
	notices []string

	starting sync.Once
	// started is closed when the code has loaded.
	started chan struct{}

	answering sync.Once
	// answered is closed once answer and badAnswer are set.
	answered  chan struct{}
	answer    Answer
	badAnswer error

	// ended is closed once the task is gone and the rest is set.
	ended    chan struct{}
	exit     provider.Exit
	runErr   error
	killedBy error
}

// Why a task is killed.
var (
	errLoading        = errors.New("the code took too long to load")
	errTimeout        = errors.New("the function's Timeout passed")
	errServiceTimeout = errors.New("the resource's ServiceTimeout passed")
)

// Call runs a function and returns its answer. What is wrong with the function,
// an answer of FAILED too, is a fault that ends with the function's output. The
// answer then still has the PhysicalID, if the function gave one.
func (r *Runner) Call(ctx context.Context, call Call) (Answer, error) {
	select {
	case r.slots <- struct{}{}:
	case <-ctx.Done():
		return Answer{}, ctx.Err()
	}
	// A function may work on after its answer, and so after its caller has gone.
	running, kill := context.WithCancelCause(context.WithoutCancel(ctx))
	began := time.Now()
	in := r.launch(running, kill, call)
	defer func() {
		r.log.Info("function called", "function", call.Function.Name, "resource", call.Event.LogicalID, "request", call.Event.RequestType,
			"status", in.outcome(), "took", time.Since(began).Round(time.Millisecond))
	}()

	var serviceTimeout <-chan time.Time
	if call.ServiceTimeout > 0 {
		serviceTimeout = time.After(call.ServiceTimeout)
	}
	select {
	case <-in.ended:
	case <-in.answered:
		select {
		case <-in.ended:
		case <-time.After(afterAnswer):
		}
	case <-serviceTimeout:
		kill(errServiceTimeout)
	case <-ctx.Done():
		kill(ctx.Err())
	}
	if in.outcome() == statusSuccess {
		return r.withNotices(in), nil
	}
	kill(nil)
	<-in.ended
	in.answering.Do(func() {}) // an answer that is still on its way is too late
	switch {
	case in.outcome() == statusSuccess:
		return r.withNotices(in), nil
	case ctx.Err() != nil:
		return in.answer, ctx.Err()
	case in.runErr != nil:
		return in.answer, fmt.Errorf("run the function %s: %w", call.Function.Name, in.runErr)
	}
	return in.answer, in.failure()
}

// outcome is the status of the answer so far.
func (in *invocation) outcome() string {
	select {
	case <-in.answered:
		if in.badAnswer != nil {
			return "unreadable"
		}
		return in.answer.Status
	default:
		return "unanswered"
	}
}

// launch starts the task, which its time limits are sure to end. That frees its slot.
func (r *Runner) launch(ctx context.Context, kill context.CancelCauseFunc, call Call) *invocation {
	in := &invocation{
		Call: call, token: ids.Hex(40), keyID: "FUNC" + ids.Upper(16), keySecret: ids.Hex(40),
		started: make(chan struct{}), answered: make(chan struct{}), ended: make(chan struct{}),
	}
	endpoint := r.tasks.Endpoint()
	in.Event.ResponseURL = endpoint + Path + in.token
	task := in.task(r.image, endpoint)
	placed := make(chan struct{})
	task.Placed = sync.OnceFunc(func() { close(placed) })
	if !r.tasks.Capabilities().LaunchesLater {
		task.Placed()
	}
	r.mu.Lock()
	r.byToken[in.token], r.byKey[in.keyID] = in, in
	r.mu.Unlock()

	go func() {
		defer func() { <-r.slots }()
		defer close(in.ended)
		defer kill(nil)
		in.exit, in.runErr = r.tasks.RunTask(ctx, task)
		in.killedBy = context.Cause(ctx)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.byToken, in.token)
		delete(r.byKey, in.keyID)
	}()
	go func() {
		select {
		case <-in.ended:
		case <-in.started:
		case <-placed:
		case <-time.After(placingAllowance):
		}
		select {
		case <-in.ended:
		case <-time.After(loadAllowance + call.Function.Timeout):
			kill(errLoading)
		case <-in.started:
			select {
			case <-in.ended:
			case <-time.After(call.Function.Timeout):
				kill(errTimeout)
			}
		}
	}()
	return in
}

// Key returns the secret of a running function's access key, or "".
func (r *Runner) Key(id string) (secret string, owner Function) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if in := r.byKey[id]; in != nil {
		return in.keySecret, in.Function
	}
	return "", Function{}
}

// maxNotices bounds those of one call, as a function may call on any number of resources.
const maxNotices = 10

// Notice adds to the notices of the call whose function has an access key.
func (r *Runner) Notice(keyID, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if in := r.byKey[keyID]; in != nil && len(in.notices) < maxNotices && !slices.Contains(in.notices, text) {
		in.notices = append(in.notices, text)
	}
}

func (r *Runner) withNotices(in *invocation) Answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	answer := in.answer
	answer.Notices = slices.Clone(in.notices)
	return answer
}
