package console

import (
	"github.com/muster-hpc/muster/internal/api/client"
	health "github.com/muster-hpc/muster/internal/lib/problem"
)

// banner returns the server's problems, which head every page.
func (v visit) banner() (all []problem) {
	list, _ := ask(v, client.ListProblems, client.Empty{}) // if the API fails, the page itself says so
	for _, p := range list.Problems {
		shown := problem{tone: toneBad, subject: "Muster", text: p.Cause + " " + p.Fix, since: p.Since}
		if p.Severity == health.Warning {
			shown.tone = toneWarning
		}
		if p.ClusterID != "" {
			shown.subject = "Cluster " + p.Cluster
		}
		shown.subject += ": " + string(p.Code)
		all = append(all, shown)
	}
	return all
}
