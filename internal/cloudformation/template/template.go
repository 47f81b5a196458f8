// Package template is CloudFormation's template language. It is pure: what it
// needs from outside it asks of an Environment.
//
// Parse reads a file. Bind gives it parameters, settles which resources there
// are, and finds every problem that can be found before anything is created.
// The Bound template then evaluates one resource at a time, and the outputs.
package template

import (
	"slices"
	"strings"
)

const (
	formatVersion      = "2010-09-09"
	serverless         = "AWS::Serverless-2016-10-31"
	languageExtensions = "AWS::LanguageExtensions"
)

// Template is a file that has been read. It is never changed, and may be bound many times.
type Template struct {
	File string
	// Text is the file in UTF-8, without a byte-order mark.
	Text          string
	Description   string
	FormatVersion string
	Transforms    []string
	Parameters    []Parameter
	// Metadata is the section of that name as JSON, or "".
	Metadata string
	// ResourceTypes has each type that the file names once, whatever the conditions, in the file's order.
	ResourceTypes []string

	root *node
	// mappings has three levels of map[string]any, where the section is well formed.
	mappings map[string]any
	// found is what Parse left for Bind to report.
	found report
}

// Parse reads a template in YAML or JSON. It fails only if the file cannot be
// read at all; other problems wait for Bind, which reports them all together.
func Parse(file string, data []byte) (*Template, error) {
	t := &Template{File: file, found: report{file: file}}
	r := &reader{report: &t.found}
	var err error
	if t.Text, err = r.decode(data); err != nil {
		return nil, err
	}
	if t.root, err = r.read(t.Text); err != nil {
		return nil, err
	}
	if t.root.kind != object || t.root.call() != nil {
		return nil, r.fatal(t.root.line, "this is not a template, which is a map with a Resources section")
	}
	t.readSections()
	return t, nil
}

func (t *Template) readSections() {
	r := &t.found
	r.fields(t.root, "Resources", "AWSTemplateFormatVersion", "Description", "Metadata", "Transform",
		"Parameters", "Rules", "Mappings", "Conditions", "Outputs", "Globals", "Hooks")
	t.Description = r.text(t.root.get("Description"))
	version := t.root.get("AWSTemplateFormatVersion")
	if t.FormatVersion = r.text(version); t.FormatVersion != "" && t.FormatVersion != formatVersion {
		r.problem(version, "there is no version %.40q; write %s", t.FormatVersion, formatVersion)
	}
	if metadata := t.root.get("Metadata"); metadata != nil && metadata.kind != null {
		t.Metadata = encodeJSON(Value{metadata.literal()}.Plain(nil))
	}
	if globals := t.root.get("Globals"); globals != nil {
		r.notice(globals, "has no effect, since Muster makes no Serverless resources")
	}
	if hooks := t.root.get("Hooks"); hooks != nil {
		r.problem(hooks, "Muster runs no hooks; remove the section")
	}
	t.readTransforms(t.root.get("Transform"))
	for _, entry := range r.entries(t.root.get("Parameters"), maxParameters) {
		t.Parameters = append(t.Parameters, readParameter(r, entry))
	}
	t.mappings = map[string]any{}
	for _, mapping := range r.entries(t.root.get("Mappings"), maxMappings) {
		t.mappings[mapping.key] = unknown{}
		if checkMapping(r, mapping) {
			t.mappings[mapping.key] = mapping.literal()
		}
	}
	t.listTypes(t.root.get("Resources"), map[string]bool{})
}

func (t *Template) readTransforms(section *node) {
	if section == nil || section.kind == null {
		return
	}
	transforms := []*node{section}
	if section.kind == list {
		transforms = section.children
	}
	for _, transform := range transforms {
		if name := transform.get("Name"); name != nil {
			transform = name
		}
		if !t.found.is(transform, scalar) {
			continue
		}
		t.Transforms = append(t.Transforms, transform.text)
		if known := []string{serverless, languageExtensions}; !slices.Contains(known, transform.text) {
			t.found.problem(transform, "Muster cannot apply the transform %.100s%s", transform.text,
				t.found.choices(transform.text, slices.Values(known), "it runs no macros, so write out what this one would make"))
		}
	}
}

func checkMapping(r *report, mapping *node) (sound bool) {
	sound = r.is(mapping, object)
	for _, row := range mapping.members() {
		if !sound || !r.is(row, object) {
			return false
		}
		for _, cell := range row.children {
			if call := cell.call(); call != nil {
				r.problem(cell, "a mapping holds plain values, not %.100s; move the function to where the value is used", call.key)
				sound = false
			}
		}
	}
	return sound
}

func (t *Template) listTypes(resources *node, seen map[string]bool) {
	for _, entry := range resources.members() {
		if strings.HasPrefix(entry.key, loopPrefix) && len(entry.children) == 3 {
			t.listTypes(entry.children[2], seen)
		} else if name := entry.get("Type"); name != nil && name.kind == scalar && !seen[name.text] {
			seen[name.text] = true
			t.ResourceTypes = append(t.ResourceTypes, name.text)
		}
	}
}
