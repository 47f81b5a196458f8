package diagnosis

import "github.com/muster-hpc/muster/internal/lib/problem"

// criticalProblems returns a cause for each problem that has stopped the cluster's work.
func (f Facts) criticalProblems() []Cause { return causesOf(f.Problems, problem.Critical) }

// warnings returns a cause for each problem that work goes on in spite of.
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

// WithProblems puts the cluster's critical problems before an explanation's own causes, and its warnings after them.
func (f Facts) WithProblems(e Explanation) Explanation {
	e.Causes = append(f.criticalProblems(), e.Causes...)
	e.Causes = append(e.Causes, f.warnings()...)
	return e
}
