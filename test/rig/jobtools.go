package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// JobTools is the conda environment of scripts/install-job-tools.
type JobTools struct {
	// Folder is where this machine has it, and Prefix where its programs must be to work.
	Folder, Prefix string
}

const jobToolsID = "fs-0000000000000c0da"

// FindJobTools looks in MUSTER_TEST_JOB_TOOLS, or else in the module's .tools.
func FindJobTools(t T) JobTools {
	t.Helper()
	folder := os.Getenv("MUSTER_TEST_JOB_TOOLS")
	if folder == "" {
		root, err := moduleRoot()
		if err != nil {
			t.Fatalf("%v", err)
		}
		folder = filepath.Join(root, ".tools", "job-tools")
	}
	prefix, err := os.ReadFile(filepath.Join(folder, "prefix"))
	if err != nil {
		t.Fatalf("%v; run scripts/install-job-tools", err)
	}
	return JobTools{folder, strings.TrimSpace(string(prefix))}
}

// YAML is the lines of muster.yaml that offer it to nodes.
func (j JobTools) YAML() string {
	return fmt.Sprintf("fileSystems: [{id: %s, path: %q, mapOwners: false}]\n", jobToolsID, j.Folder)
}

// Mount is a script that mounts it. A node's other users must be able to reach it, even below /root.
func (j JobTools) Mount() string {
	return fmt.Sprintf("#!/bin/bash\nchmod o+x /root; mkdir -p '%s'\nmount -t efs %s:/ '%[1]s'\n", j.Prefix, jobToolsID)
}

// Activate is the start of a script that uses its programs.
func (j JobTools) Activate() string { return fmt.Sprintf("export PATH='%s/bin':$PATH\n", j.Prefix) }
