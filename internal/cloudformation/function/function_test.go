package function_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/cloudformation/function"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/provider"
	"github.com/muster-hpc/muster/internal/provider/memory"
)

// program plays a function's container.
type program struct {
	runner *function.Runner
	task   provider.Task
	killed <-chan struct{}
}

func (p program) request(method, body string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	p.runner.ServeHTTP(reply, httptest.NewRequest(method, p.task.Command[len(p.task.Command)-1], strings.NewReader(body)))
	return reply
}

func (p program) start() { p.request(http.MethodGet, "") }

// answer sends a sound answer, in which the given members replace the usual ones.
func (p program) answer(members string) int {
	const usual = `"Status": "SUCCESS", "PhysicalResourceId": "thing", "StackId": "stack", "RequestId": "request", "LogicalResourceId": "Thing"`
	return p.request(http.MethodPut, "{"+strings.TrimSuffix(usual+", "+members, ", ")+"}").Code
}

func (p program) hang(output string) provider.Exit {
	<-p.killed
	return provider.Exit{Code: 137, Output: output}
}

func (p program) env(name string) string {
	for _, variable := range p.task.Env {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

func newRunner(play func(program) provider.Exit) (runner *function.Runner) {
	tasks := memory.New(memory.Options{OnTask: func(ctx context.Context, task provider.Task) provider.Exit {
		return play(program{runner, task, ctx.Done()})
	}})
	runner = function.NewRunner(tasks, "ami-stock", slog.New(slog.DiscardHandler))
	return runner
}

func newCall(secrets ...string) function.Call {
	return function.Call{
		Function: function.Function{Name: "lookup", Timeout: time.Minute, MemoryMiB: 256},
		Event:    function.Event{RequestType: "Create", StackID: "stack", RequestID: "request", LogicalID: "Thing"},
		Secrets:  secrets,
	}
}

func TestTheKeyAndTheURLLastAsLongAsTheTask(t *testing.T) {
	var last program
	runner := newRunner(func(p program) provider.Exit {
		last = p
		if secret, owner := p.runner.Key(p.env("AWS_ACCESS_KEY_ID")); secret == "" || secret != p.env("AWS_SECRET_ACCESS_KEY") || owner.Name != "lookup" {
			t.Errorf("the running function's key has the secret %q and the owner %q", secret, owner.Name)
		}
		got := fmt.Sprint(p.request(http.MethodGet, "").Code, p.request(http.MethodGet, "").Code, p.request(http.MethodPost, "").Code,
			p.answer(`"Data": {"Size": 1.10}`), p.answer(`"Status": "FAILED"`))
		if got != "200 403 405 200 403" {
			t.Errorf("two GETs, a POST and two PUTs gave %s", got)
		}
		return provider.Exit{Code: 70}
	})
	answer, err := runner.Call(t.Context(), newCall())
	if err != nil || answer.PhysicalID != "thing" || answer.Data["Size"] != json.Number("1.10") {
		t.Errorf("got %+v, %v, want the first answer", answer, err)
	}
	if secret, _ := runner.Key(last.env("AWS_ACCESS_KEY_ID")); secret != "" || last.answer("") != http.StatusForbidden {
		t.Error("the key or the URL outlived the task")
	}
}

func TestFailures(t *testing.T) {
	exits := func(code int, output string) func(program) provider.Exit {
		return func(program) provider.Exit { return provider.Exit{Code: code, Output: output} }
	}
	answers := func(members string) func(program) provider.Exit {
		return func(p program) provider.Exit { p.answer(members); return provider.Exit{} }
	}
	stuck := func(p program) provider.Exit { p.start(); return p.hang("waiting\n") }
	for _, test := range []struct {
		play                 func(program) provider.Exit
		serviceTimeout, took time.Duration
		want                 string
	}{
		{play: exits(70, "Traceback\nKeyError: 'Zone'\n"), want: "raised an exception before it answered: KeyError: 'Zone'\nThe end of its output:\nTraceback"},
		{play: exits(0, "\x1b[2Jdone"), want: "ResponseURL\nThe end of its output:\n[2Jdone"},
		{play: exits(137, ""), want: "MemorySize of 256 MB"},
		{play: exits(3, ""), want: "status 3"},
		{play: answers(`"Status": "FAILED", "Reason": "no zone", "Data": {"Error": "a<b"}`), want: `FAILED: no zone, with the Data {"Error":"a<b"}`},
		{play: answers(`"Status": "OK"`), want: "neither SUCCESS nor FAILED"},
		{play: answers(`"PhysicalResourceId": ""`), want: "no PhysicalResourceId"},
		{play: answers(`"PhysicalResourceId": 7`), want: "PhysicalResourceId is not a string"},
		{play: answers(`"PhysicalResourceId": "` + strings.Repeat("x", 1025) + `"`), want: "limit of 1024 bytes"},
		{play: answers(`"RequestId": "other"`), want: "copy them"},
		{play: answers(`"Data": []`), want: "Data is not an object"},
		{play: answers(`"Data": {"Big": "` + strings.Repeat("x", 4096) + `"}`), want: "limit of 4096 bytes"},
		{play: answers(`'`), want: "not a JSON object"},
		{play: stuck, took: time.Minute, want: "Timeout of 60 s; raise that, or see in the output what it waited for\nThe end of its output:\nwaiting"},
		{play: stuck, serviceTimeout: 5 * time.Second, took: 5 * time.Second, want: "ServiceTimeout of 5 s"},
		{play: func(p program) provider.Exit { return p.hang("") }, took: 70 * time.Second, want: "still loading"},
		{play: func(p program) provider.Exit { p.answer(`"Status": "FAILED"`); return p.hang("why") }, took: 2 * time.Second, want: "FAILED\nThe end of its output:\nwhy"},
	} {
		synctest.Test(t, func(t *testing.T) {
			call, began := newCall(), time.Now()
			call.ServiceTimeout = test.serviceTimeout
			_, err := newRunner(test.play).Call(t.Context(), call)
			if _, isFault := errors.AsType[*fault.Error](err); !isFault || !strings.Contains(err.Error(), test.want) || time.Since(began) != test.took {
				t.Errorf("got %q after %s, want a fault with %q after %s", err, time.Since(began), test.want, test.took)
			}
		})
	}
}

func TestAFunctionWorksOnAfterItsAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, ended := time.Now(), make(chan time.Duration)
		ctx, cancel := context.WithCancel(t.Context())
		_, err := newRunner(func(p program) provider.Exit {
			p.start()
			p.answer("")
			defer func() { ended <- time.Since(began) }()
			return p.hang("")
		}).Call(ctx, newCall())
		cancel()
		if returned, ran := time.Since(began), <-ended; err != nil || returned != 2*time.Second || ran != time.Minute {
			t.Errorf("the call gave %v after %s and the function ran for %s, want it to run to its Timeout", err, returned, ran)
		}
	})
}

func TestACancelledCallKillsItsTask(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := newRunner(func(p program) provider.Exit { cancel(); return p.hang("") }).Call(ctx, newCall())
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestSecretsAreMasked(t *testing.T) {
	for _, test := range []struct{ secret, answer, output, want string }{
		{secret: "hunter2", output: "got hunter2, twice: hunter2", want: "got ****, twice: ****"},
		{secret: `pa"ss\wörd'`, output: `json "pa\"ss\\w\u00f6rd'" repr 'pa"ss\\wörd\''`, want: `json "****" repr '****'`},
		{secret: "{\nfirst line\nsecond line\n}", output: `{"Key": "{\nfirst line\nsecond line\n}"}`, want: `{"Key": "{\n****\n****\n}"}`},
		{secret: "the-hunter2", output: "hunter2" + strings.Repeat(".", 3000) + "\nlast", want: "output:\nlast"},
		{secret: "hunter2", output: "first\nhunter2" + strings.Repeat(".", 1997), want: "output:\n…***..."},
		{secret: "hunter2", answer: `"Status": "FAILED", "Reason": "hunter2 is weak", "Data": {"Was": "hunter2"}`, want: `**** is weak, with the Data {"Was":"****"}`},
		{answer: `"Status": "FAILED", "NoEcho": true, "Data": {"Keys": ["hunter2"]}`, output: "made hunter2", want: "FAILED\nThe end of its output:\nmade ****"},
	} {
		_, err := newRunner(func(p program) provider.Exit {
			if test.answer != "" {
				p.answer(test.answer)
			}
			return provider.Exit{Code: 70, Output: test.output}
		}).Call(t.Context(), newCall(test.secret))
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "er2") {
			t.Errorf("with the secret %q: got %.300q, want %q in it", test.secret, err, test.want)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(`"Status": "FAILED", "Data": {"A": [1, null]}, "NoEcho": "true"`, "se\"cret\xff", "some output")
	f.Fuzz(func(t *testing.T, members, secret, output string) {
		answer, err := newRunner(func(p program) provider.Exit {
			p.answer(members)
			return provider.Exit{Output: output}
		}).Call(t.Context(), newCall(secret))
		if err == nil && (answer.Status != "SUCCESS" || answer.PhysicalID == "") {
			t.Errorf("took the answer %+v", answer)
		}
	})
}
