package metrics

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/client"
	"github.com/muster-hpc/muster/internal/lib/problem"
	"github.com/muster-hpc/muster/internal/pcs/history"
)

func testRoutes(ready error, problems ...problem.Problem) http.Handler {
	board := new(problem.Board)
	for _, p := range problems {
		board.Raise(p)
	}
	apis := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	return WithHealth(WithMetrics(apis, Options{
		Problems: board, Services: []string{"s3"}, IsReadOnlyKey: func(id, secret string) bool { return id == "reader" && secret == "right" },
		Disks: Disks{
			Free: func() (int64, error) { return 1, nil }, OfNodes: func() []NodeDisk { return nil }, Largest: func() []*client.StorageItem { return nil },
		},
		Readings: func() []history.Reading {
			return []history.Reading{{Cluster: "lab", Counts: history.Counts{Idle: 2}, Groups: []history.GroupReading{{Name: "compute"}}}}
		},
	}), func(context.Context) error { return ready }, board)
}

// get makes a request from loopback, unless edit changes that.
func get(routes http.Handler, path string, edit func(*http.Request)) *httptest.ResponseRecorder {
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv6loopback})
	r, w := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost:7275"+path, nil), httptest.NewRecorder()
	if r.RemoteAddr = "[::1]:4000"; edit != nil {
		edit(r)
	}
	routes.ServeHTTP(w, r)
	return w
}

func signedFor(service string) func(*http.Request) {
	return func(r *http.Request) {
		r.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=KEY/20260101/us-east-1/"+service+"/aws4_request, Signature=0")
	}
}

func TestWhoGetsWhat(t *testing.T) {
	elsewhere := func(r *http.Request) { r.RemoteAddr = "192.0.2.1:4000" }
	routes := testRoutes(errors.New("/private/state.db is broken"))
	for name, test := range map[string]struct {
		path string
		edit func(*http.Request)
		want int
	}{
		"this machine":       {"/metrics", nil, 200},
		"another machine":    {"/metrics", elsewhere, 401},
		"a read-only key":    {"/metrics", func(r *http.Request) { elsewhere(r); r.SetBasicAuth("reader", "right") }, 200},
		"a wrong secret":     {"/metrics", func(r *http.Request) { r.SetBasicAuth("reader", "wrong") }, 401},
		"a proxy":            {"/metrics", func(r *http.Request) { r.Header.Set("X-Forwarded-For", "192.0.2.1") }, 401},
		"another site":       {"/metrics", func(r *http.Request) { r.Host = "example.com:7275" }, 401},
		"a bucket":           {"/metrics", signedFor("s3"), 418},
		"a presigned object": {"/healthz?X-Amz-Signature=0", nil, 418},
		"health":             {"/healthz", elsewhere, 200},
		"readiness":          {"/readyz", elsewhere, 503},
	} {
		if reply := get(routes, test.path, test.edit); reply.Code != test.want || strings.Contains(reply.Body.String(), "/private") {
			t.Errorf("%s: got %d, want %d: %.200s", name, reply.Code, test.want, reply.Body)
		}
	}
}

func TestLabelsAreBoundedAndUnknownIsNotIdle(t *testing.T) {
	routes := testRoutes(nil)
	for _, service := range []string{"s3", "made-up", "invented"} {
		get(routes, "/", signedFor(service))
	}
	metrics := get(routes, "/metrics", nil).Body.String()
	for part, want := range map[string]bool{
		`_count{code="418",service="s3"} 1`: true, `_count{code="418",service="other"} 2`: true, "made-up": false,
		`muster_actual_capacity{cluster="lab",cluster_id=""} 2`: true, "muster_idle_capacity": false, `state="idle"`: false,
	} {
		if strings.Contains(metrics, part) != want {
			t.Errorf("whether the metrics have %s: want %t", part, want)
		}
	}
}

func TestOnlyAProblemThatStopsWorkFailsReadiness(t *testing.T) {
	lost := problem.Problem{Code: "StateSetAside", Severity: problem.Warning, ClusterID: "pcs_1", Cluster: "lab"}
	full := problem.Problem{Code: "DiskFull", Cause: "/private is full."}
	if reply := get(testRoutes(nil, lost), "/readyz", nil); reply.Code != 200 {
		t.Errorf("with a warning: %d %s", reply.Code, reply.Body)
	}
	routes := testRoutes(nil, lost, full)
	for path, want := range map[string]int{"/readyz": 503, "/readyz?scope=server": 200, "/readyz?scope=sever": 400, "/healthz": 200} {
		if reply := get(routes, path, nil); reply.Code != want || strings.Contains(reply.Body.String(), "/private") {
			t.Errorf("%s: got %d, want %d: %s", path, reply.Code, want, reply.Body)
		}
	}
	metrics := get(routes, "/metrics", nil).Body.String()
	for _, series := range []string{
		`muster_problem{cluster="",cluster_id="",code="DiskFull",severity="critical"} 1`,
		`muster_problem{cluster="lab",cluster_id="pcs_1",code="StateSetAside",severity="warning"} 1`,
	} {
		if !strings.Contains(metrics, series) {
			t.Errorf("the metrics lack %s", series)
		}
	}
}
