package agent

import (
	"encoding/json"
	"os"

	"github.com/muster-hpc/muster/internal/protocol/link"
)

// tagsPath keeps the tags that the server last sent, for a reboot while the server is away.
const tagsPath = "/var/lib/muster/tags.json"

// withLatestTags returns the boot file with the tags that setTags last kept at a path, if there are any.
func withLatestTags(boot link.Boot, path string) link.Boot {
	text, err := os.ReadFile(path)
	if err != nil {
		return boot
	}
	var tags map[string]string
	if err := json.Unmarshal(text, &tags); err != nil {
		return boot // The server sends them again when the agent connects.
	}
	boot.Node.Tags = tags
	return boot
}

// setTags replaces those that the instance was launched with, and keeps them at a path.
func (a *agent) setTags(tags map[string]string, path string) error {
	a.metadata.SetTags(tags)
	text, err := json.Marshal(tags)
	if err != nil {
		return err
	}
	return writeFile(link.File{Path: path, Mode: 0o600, Content: text})
}
