package pcs

import (
	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/pcs/cluster"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

func lifecycleShape() schema.Shape {
	stage := schema.List(schema.Object(schema.Properties{
		"Name": schema.String().Length(1, cluster.MaxScriptName).Required(),
		"ScriptSource": schema.Object(schema.Properties{
			"ScriptLocation": schema.String().Length(1, cluster.MaxScriptLocation).
				Pattern(`(s3|https)://.+`, "s3://BUCKET/KEY or an https:// URL").Required(),
			"S3VersionId": schema.String().Length(0, cluster.MaxScriptVersionID),
			"Checksum":    schema.String().Pattern(cluster.ChecksumPattern, "a SHA-256 in 64 hexadecimal digits"),
		}).Required(),
		"Arguments":       schema.List(schema.String().Length(0, cluster.MaxScriptArgument)).Length(0, cluster.MaxScriptArguments),
		"OnError":         schema.Enum(link.Terminate, link.StopSequence, link.Continue),
		"ExecutionPolicy": schema.Enum(link.FirstBootOnly, link.EveryBoot),
	})).Length(1, cluster.MaxScriptsPerStage)
	return schema.Object(schema.Properties{
		"ScriptCachingPolicy": schema.Enum(link.CacheOnce, link.RefreshOnReboot),
		"Stages":              schema.Object(schema.Properties{"NodeBootstrapped": stage, "NodeReady": stage}).Required(),
	})
}

type lifecycle struct {
	Caching string `json:"ScriptCachingPolicy,omitempty"`
	Stages  struct {
		Bootstrapped []script `json:"NodeBootstrapped,omitempty"`
		Ready        []script `json:"NodeReady,omitempty"`
	} `json:"Stages"`
}

type script struct {
	Name      string       `json:"Name"`
	Source    scriptSource `json:"ScriptSource"`
	Arguments []string     `json:"Arguments,omitempty"`
	OnError   string       `json:"OnError,omitempty"`
	Execution string       `json:"ExecutionPolicy,omitempty"`
}

type scriptSource struct {
	Location  string `json:"ScriptLocation"`
	VersionID string `json:"S3VersionId,omitempty"`
	Checksum  string `json:"Checksum,omitempty"`
}

func lifecycleIn(l *lifecycle) *link.Lifecycle {
	if l == nil {
		return nil
	}
	convert := func(s script) link.Script {
		return link.Script{
			Name: s.Name, Location: s.Source.Location, VersionID: s.Source.VersionID, Checksum: s.Source.Checksum,
			Arguments: each(s.Arguments, same), OnError: s.OnError, Execution: s.Execution,
		}
	}
	return &link.Lifecycle{Bootstrapped: each(l.Stages.Bootstrapped, convert), Ready: each(l.Stages.Ready, convert), Caching: l.Caching}
}

func lifecycleOut(l *link.Lifecycle) *lifecycle {
	if l == nil {
		return nil
	}
	convert := func(s link.Script) script {
		return script{s.Name, scriptSource{s.Location, s.VersionID, s.Checksum}, s.Arguments, s.OnError, s.Execution}
	}
	out := &lifecycle{Caching: l.Caching}
	out.Stages.Bootstrapped, out.Stages.Ready = each(l.Bootstrapped, convert), each(l.Ready, convert)
	return out
}
