package template

import "time"

// These are AWS's limits.
const (
	// MaxBytes is the size of a template in UTF-8.
	MaxBytes = 1 << 20
	// MaxFileBytes is the most that is worth reading of a file, which may be in UTF-16.
	MaxFileBytes = 2*MaxBytes + 2

	maxResources      = 500
	maxParameters     = 200
	maxMappings       = 200
	maxOutputs        = 200
	maxNameBytes      = 255
	maxParameterBytes = 4096
)

// These keep a small file from costing much time or memory.
const (
	// MaxNesting is how many templates may lie below the root one.
	MaxNesting = 8
	// maxCheckedStacks is how many nested stacks one Check follows.
	maxCheckedStacks = 200

	maxDepth      = 100
	maxConditions = 1000
	// maxNodes and maxTextBytes bound a template with its aliases and loops written out.
	maxNodes     = 200_000
	maxTextBytes = 16 << 20
	// maxResourceBytes bounds the text that evaluating one resource makes, and maxBindBytes that of them all.
	maxResourceBytes = 4 << 20
	maxBindBytes     = 64 << 20
	// maxDynamicReferences is for one resource.
	maxDynamicReferences = 200
	// maxPatternTime is for all of a template's AllowedPatterns together.
	maxPatternTime  = time.Second
	maxPatternBytes = 4096

	maxProblems = 100
)
