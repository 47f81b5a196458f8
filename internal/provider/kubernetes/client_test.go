package kubernetes

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

// A real API server loses the race for a quota's count too seldom for a test to rely on.
func TestACreationIsRepeatedOnlyAfterAConflict(t *testing.T) {
	for reason, wantTries := range map[string]int32{"Conflict": 3, "AlreadyExists": 1} {
		var tries atomic.Int32
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if tries.Add(1) == 3 {
				_, _ = fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Pod"}`)
				return
			}
			w.WriteHeader(http.StatusConflict)
			_, _ = fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 409, "reason": %q}`, reason)
		}))
		defer api.Close()
		c, err := newClient(writeKubeconfig(t, api.URL), rest.NoWarnings{})
		if err != nil {
			t.Fatal(err)
		}
		err = c.create(t.Context(), pods, &corev1.Pod{})
		if tries.Load() != wantTries || (err == nil) != (reason == "Conflict") {
			t.Errorf("%s: %d tries gave %v", reason, tries.Load(), err)
		}
	}
}
