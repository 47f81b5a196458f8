package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/protocol/link"
)

var (
	scriptNameForm = form(`[A-Za-z0-9][A-Za-z0-9 _-]*`)
	checksumForm   = form(ChecksumPattern)
	s3Form         = form(`s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]/.+`)
	httpsForm      = form(`https://([a-zA-Z0-9]([a-zA-Z0-9_-]{0,61}[a-zA-Z0-9])?\.)+[a-zA-Z]{2,63}(:[0-9]{1,5})?([/?#]\S*)?`)
)

func checkLifecycle(bad *fault.List, l *link.Lifecycle) {
	const at = "nodeLifecycleActions."
	fault.OneOfIfSet(bad, at+"scriptCachingPolicy", l.Caching, link.CacheOnce, link.RefreshOnReboot)
	checkStage(bad, at+"stages.nodeBootstrapped", l.Bootstrapped)
	checkStage(bad, at+"stages.nodeReady", l.Ready)
}

func checkStage(bad *fault.List, field string, scripts []link.Script) {
	if scripts != nil && (len(scripts) < 1 || len(scripts) > MaxScriptsPerStage) {
		bad.Add(field, "must have 1 to %d scripts, not %d; leave the stage out to run none", MaxScriptsPerStage, len(scripts))
		return
	}
	for i, script := range scripts {
		at := fmt.Sprintf("%s[%d].", field, i)
		if slices.ContainsFunc(scripts[:i], func(other link.Script) bool { return other.Name == script.Name }) {
			bad.Add(at+"name", "%q names an earlier script of this stage; choose another", script.Name)
		}
		checkScript(bad, at, script)
	}
}

func checkScript(bad *fault.List, at string, s link.Script) {
	if !scriptNameForm().MatchString(s.Name) || len(s.Name) > MaxScriptName {
		bad.Add(at+"name", "%q must be 1 to %d letters, digits, spaces, _ and -, starting with a letter or digit", s.Name, MaxScriptName)
	}
	fault.OneOfIfSet(bad, at+"onError", s.OnError, link.Terminate, link.StopSequence, link.Continue)
	fault.OneOfIfSet(bad, at+"executionPolicy", s.Execution, link.FirstBootOnly, link.EveryBoot)
	if len(s.Arguments) > MaxScriptArguments {
		bad.Add(at+"arguments", "must have at most %d items, not %d", MaxScriptArguments, len(s.Arguments))
	}
	for i, argument := range s.Arguments {
		field := fmt.Sprintf("%sarguments[%d]", at, i)
		checkLength(bad, field, argument, 0, MaxScriptArgument)
		if strings.ContainsRune(argument, 0) {
			bad.Add(field, "has a NUL character, which no program can be given; remove it")
		}
	}

	at += "scriptSource."
	fromS3 := s3Form().MatchString(s.Location)
	if len(s.Location) > MaxScriptLocation || !fromS3 && !httpsForm().MatchString(s.Location) {
		bad.Add(at+"scriptLocation", "%q must be s3://BUCKET/KEY, or an https:// URL with a dotted host name, in at most %d characters",
			s.Location, MaxScriptLocation)
	} else if s.VersionID != "" && !fromS3 {
		bad.Add(at+"s3VersionId", "goes only with an s3:// location; remove it")
	}
	checkLength(bad, at+"s3VersionId", s.VersionID, 0, MaxScriptVersionID)
	if s.Checksum != "" && !checksumForm().MatchString(s.Checksum) {
		bad.Add(at+"checksum", "must be a SHA-256 in 64 hexadecimal digits, as sha256sum prints it")
	}
}
