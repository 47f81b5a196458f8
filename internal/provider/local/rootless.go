package local

import (
	"encoding/json"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/muster-hpc/muster/internal/lib/idmap"
)

// encodeSpec leaves out the cgroup and its caps where none can be made.
func encodeSpec(config *specs.Spec) ([]byte, error) {
	if idmap.Rootless() {
		config.Linux.CgroupsPath, config.Linux.Resources = "", nil
	}
	return json.Marshal(config)
}
