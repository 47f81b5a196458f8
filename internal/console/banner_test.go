package console

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/api/client"
	health "github.com/muster-hpc/muster/internal/lib/problem"
)

func TestProblemsHeadEveryPage(t *testing.T) {
	replies := largestCluster()
	replies["ListProblems"] = client.ProblemList{Problems: []health.Problem{
		{Code: "ControllerDown", Severity: health.Critical, ClusterID: "pcs_1", Cluster: "large", Cause: "It dies of <b>.", Fix: "Run `this`."},
	}}
	s := newSite(t, replies)
	session := s.newSession()
	for _, page := range []string{"", "clusters/large", "stacks", "no-such-page"} {
		body := s.send(session, Path+page, nil).Body.String()
		_, banner, _ := strings.Cut(body, `<section id="banner"`)
		for _, part := range []string{"Cluster large: ControllerDown", "It dies of &lt;b&gt;.", "<code>this</code>"} {
			if !strings.Contains(banner, part) {
				t.Errorf("the banner of %q lacks %q: %.600s", page, part, banner)
			}
		}
	}
}
