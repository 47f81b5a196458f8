package console

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/api/access"
	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/pcs/history"
	"github.com/muster-hpc/muster/internal/slurm"
)

type fakeKeys map[string]access.Grant

func (k fakeKeys) Find(id string, _ time.Time) (access.Grant, bool) {
	grant, known := k[id]
	return grant, known
}

// site is a console in front of an API that gives one reply to each operation.
type site struct {
	testing.TB
	*Console
	keys    fakeKeys
	handler http.Handler
}

func newSite(tb testing.TB, replies map[string]any) site {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
		if err := json.NewEncoder(w).Encode(replies[operation]); err != nil {
			tb.Error(err)
		}
	}))
	tb.Cleanup(api.Close)
	keys := fakeKeys{"KEY": {Name: "ada", Secret: "secret"}}
	c := New(Options{Endpoint: api.URL, Keys: keys, Names: []string{"hpc.example"}, Log: slog.New(slog.DiscardHandler)})
	return site{tb, c, keys, c.Before(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))}
}

// send posts the form if there is one. Headers are pairs of a name and a value.
func (s site) send(session halves, address string, form url.Values, headers ...string) *httptest.ResponseRecorder {
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	if strings.HasPrefix(address, "/") {
		address = "http://127.0.0.1:7275" + address
	}
	r := httptest.NewRequest(method, address, strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set(tokenHeader, session.token)
	r.AddCookie(cookieFor(r, session.cookie, 0))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	s.handler.ServeHTTP(w, r)
	return w
}

func ticketOf(link client.ConsoleLink) string {
	_, ticket, _ := strings.Cut(link.Path, "=")
	return ticket
}

func (s site) redeem(had halves, link client.ConsoleLink) *httptest.ResponseRecorder {
	return s.send(had, Path+"sign-in", url.Values{"ticket": {ticketOf(link)}})
}

func (s site) sessionOf(reply *httptest.ResponseRecorder) halves {
	s.Helper()
	cookie, err := http.ParseSetCookie(reply.Header().Get("Set-Cookie"))
	if err != nil {
		s.Fatalf("%v, after %d %s", err, reply.Code, reply.Body)
	}
	return halves{cookie.Value, reply.Body.String()}
}

func (s site) newSession() halves { return s.sessionOf(s.redeem(halves{}, s.Invite("KEY"))) }

func (s site) expect(what string, reply *httptest.ResponseRecorder, status int) {
	s.Helper()
	if reply.Code != status {
		s.Errorf("%s: got %d, want %d: %.300s", what, reply.Code, status, reply.Body)
	}
}

// largestCluster is the API's replies for 2,048 nodes and 16,384 jobs, with a chart that changes at every step.
func largestCluster() map[string]any {
	const nodes, jobs = 2048, 16384
	c := client.ClusterActivity{JobCounts: client.JobCounts{Running: nodes, Waiting: jobs - nodes}}
	c.Resource = client.Resource{ID: "pcs_1", Name: "large", Status: "ACTIVE"}
	c.Groups = []client.GroupStatus{{Resource: client.Resource{Name: "compute", Status: "ACTIVE"}, Max: nodes, Instances: nodes}}
	c.Queues = []client.QueueStatus{{Resource: client.Resource{Name: "batch", Status: "ACTIVE"}, Groups: []string{"compute"}}}
	costs, list := history.CostReport{}, client.JobList{Total: jobs}
	for i := range nodes {
		c.Nodes = append(c.Nodes, client.SlurmNode{
			Name: slurm.NodeName("compute", i+1), Group: "compute", State: client.NodeStates[i%len(client.NodeStates)], InstanceID: fmt.Sprintf("i-%017x", i),
		})
		costs.Rows = append(costs.Rows, history.CostRow{Subject: history.Subject{JobID: i}})
	}
	for i := range pageSize {
		list.Jobs = append(list.Jobs, client.JobDetail{Job: client.Job{ID: i, Name: "job", State: "RUNNING", Nodes: "compute-1"}, StartedAt: time.Now()})
	}
	series := history.Series{Since: time.Now().Add(-time.Hour), Until: time.Now(), StepSeconds: 10}
	for i := range 360 {
		series.Points = append(series.Points, history.Point{
			Time: series.Since.Add(time.Duration(i) * 10 * time.Second), Counts: history.Counts{Busy: i, Idle: 1, Booting: 1, RunningJobs: i, PendingJobs: jobs - i},
		})
	}
	return map[string]any{"GetActivity": client.Activity{Clusters: []client.ClusterActivity{c}}, "ListJobs": list, "GetCosts": costs, "GetSeries": series}
}
