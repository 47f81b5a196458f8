package pcs

import (
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
)

// The cluster service names fields as the PCS API does. Templates have the same
// names with capitals, but for a few.

func templateName(field string) string {
	switch field {
	case "clusterName", "computeNodeGroupName", "queueName":
		return "Name"
	case "clusterIdentifier":
		return "ClusterId"
	case "customLaunchTemplate.id":
		return "CustomLaunchTemplate.TemplateId"
	}
	steps := strings.Split(field, ".")
	for i, step := range steps {
		if step != "" {
			steps[i] = strings.ToUpper(step[:1]) + step[1:]
		}
		if step == "tags" || strings.HasPrefix(step, "gresCustomSettings") {
			break // what follows is the user's own key
		}
	}
	return strings.Join(steps, ".")
}

// fieldOrQuotation finds words and dotted paths. It finds quotations, which are
// the user's own text, to pass them by.
var fieldOrQuotation = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b[a-z]+(?:\.?[A-Za-z]+)*\b`)
})

var propertyNames = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	for _, s := range []schema.Schema{clusterSchema(), groupSchema(), queueSchema()} {
		for _, path := range s.Paths() {
			names[path[len(path)-1]] = true
			names[strings.Join(path[max(0, len(path)-2):], ".")] = true
		}
	}
	return names
})

// withTemplateNames rewrites the fields that a sentence names.
func withTemplateNames(sentence string) string {
	return fieldOrQuotation().ReplaceAllStringFunc(sentence, func(word string) string {
		isPlainWord := !strings.Contains(word, ".") && word == strings.ToLower(word)
		if name := templateName(word); !isPlainWord && propertyNames()[name] {
			return name
		}
		return word
	})
}

// inTemplateTerms rewrites a fault of the cluster service. It returns any other error as it is.
func inTemplateTerms(err error) error {
	f, ok := errors.AsType[*fault.Error](err)
	if !ok {
		return err
	}
	if len(f.Fields) == 0 {
		return &fault.Error{Kind: f.Kind, Resource: f.Resource, Message: withTemplateNames(f.Message)}
	}
	var bad fault.List
	for _, field := range f.Fields {
		// A template always has the version.
		message := strings.Replace(field.Message, "leave it out to keep the version", "for any other, make a new cluster", 1)
		bad.Add(templateName(field.Name), "%s", withTemplateNames(message))
	}
	return bad.Err()
}

// blameClusterID names the property at fault when a member's cluster does not exist.
func blameClusterID(err error) error {
	if f, ok := errors.AsType[*fault.Error](err); ok && f.Kind == fault.KindNotFound && f.Resource.Type == string(cluster.KindCluster) {
		return fault.NotFound(f.Resource, "ClusterId: %s", f.Message)
	}
	return err
}
