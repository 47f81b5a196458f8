package diagnosis

import "github.com/muster-hpc/muster/internal/lib/problem"

// stoppages has a cause for each problem that has stopped the cluster's work.
func (f Facts) stoppages() []Cause { return causesOf(f.Problems, problem.Critical) }

// warnings has a cause for each problem that work goes on in spite of.
func (f Facts) warnings() []Cause { return causesOf(f.Problems, problem.Warning) }

func causesOf(problems []problem.Problem, severity problem.Severity) []Cause {
	causes := []Cause{}
	for _, p := range problems {
		if p.Severity == severity {
			causes = append(causes, Cause{Text: p.Cause, Fix: p.Fix, Problem: p.Code})
		}
	}
	return causes
}

// WithProblems returns an explanation with what has stopped the cluster before its own causes, and the cluster's warnings after.
func (f Facts) WithProblems(e Explanation) Explanation {
	e.Causes = append(append(f.stoppages(), e.Causes...), f.warnings()...)
	return e
}
