package template

import (
	"fmt"
	"strings"
)

// Problem is something wrong with a template or, as a notice, something that its author should know.
type Problem struct {
	File string `json:"file"`
	// Line is 0 for what concerns the whole file.
	Line int `json:"line"`
	// Path is the place in the template, such as "Resources.Queue.Properties.Name".
	Path string `json:"path"`
	// Message has the cause and the fix, and no sensitive value.
	Message string `json:"message"`
}

func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place += fmt.Sprintf(":%d", p.Line)
	}
	if p.Path != "" {
		place += ": " + p.Path
	}
	return place + ": " + p.Message
}

// Problems is the only kind of error that the package returns. It is in the order of the lines.
type Problems []Problem

// Error has one line for each problem.
func (problems Problems) Error() string {
	lines := make([]string, len(problems))
	for i, p := range problems {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}
