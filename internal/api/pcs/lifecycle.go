package pcs

import "github.com/muster-hpc/muster/internal/protocol/link"

type lifecycle struct {
	Stages struct {
		Bootstrapped []script `json:"nodeBootstrapped,omitempty"`
		Ready        []script `json:"nodeReady,omitempty"`
	} `json:"stages" wire:"required"`
	Caching string `json:"scriptCachingPolicy,omitempty" wire:"nonempty"`
}

type script struct {
	Name      string       `json:"name" wire:"required"`
	Source    scriptSource `json:"scriptSource" wire:"required"`
	Arguments []string     `json:"arguments,omitempty"`
	OnError   string       `json:"onError,omitempty" wire:"nonempty"`
	Execution string       `json:"executionPolicy,omitempty" wire:"nonempty"`
}

type scriptSource struct {
	Location  string `json:"scriptLocation" wire:"required"`
	VersionID string `json:"s3VersionId,omitempty"`
	Checksum  string `json:"checksum,omitempty" wire:"nonempty"`
}

func (l *lifecycle) domain() *link.Lifecycle {
	if l == nil {
		return nil
	}
	stage := func(scripts []script) []link.Script {
		if scripts == nil {
			return nil
		}
		return each(scripts, func(s script) link.Script {
			return link.Script{
				Name: s.Name, Location: s.Source.Location, VersionID: s.Source.VersionID, Checksum: s.Source.Checksum,
				Arguments: s.Arguments, OnError: s.OnError, Execution: s.Execution,
			}
		})
	}
	return &link.Lifecycle{Bootstrapped: stage(l.Stages.Bootstrapped), Ready: stage(l.Stages.Ready), Caching: l.Caching}
}

func lifecycleOf(l *link.Lifecycle) *lifecycle {
	if l == nil {
		return nil
	}
	shapeOf := func(s link.Script) script {
		return script{s.Name, scriptSource{s.Location, s.VersionID, s.Checksum}, s.Arguments, s.OnError, s.Execution}
	}
	shape := &lifecycle{Caching: l.Caching}
	shape.Stages.Bootstrapped, shape.Stages.Ready = each(l.Bootstrapped, shapeOf), each(l.Ready, shapeOf)
	return shape
}
