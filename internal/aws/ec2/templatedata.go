package ec2

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/lib/fault"
)

// MaxUserDataBytes is EC2's limit on user data, before it is encoded.
const MaxUserDataBytes = 16 << 10

// Fields returns the top-level fields that are set, in EC2's spelling, such as "BlockDeviceMappings".
func (d LaunchTemplateData) Fields() []string {
	var names []string
	for field, value := range reflect.ValueOf(d).Fields() {
		if !value.IsZero() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			names = append(names, name)
		}
	}
	return names
}

// RootVolumeGiB returns the size that the template gives the root volume, or 0. Others names the devices of its other mappings.
func (d LaunchTemplateData) RootVolumeGiB() (size int, others []string) {
	for _, mapping := range d.BlockDeviceMappings {
		// Amazon Linux's images have the first of these names, and most others the second.
		isRoot := mapping.DeviceName == "/dev/xvda" || mapping.DeviceName == "/dev/sda1"
		switch {
		case !isRoot:
			others = append(others, mapping.DeviceName)
		case mapping.Ebs != nil && mapping.Ebs.VolumeSize != nil:
			size = max(size, int(*mapping.Ebs.VolumeSize))
		}
	}
	return size, others
}

// InstanceTags returns the tags that the template gives to instances.
func (d LaunchTemplateData) InstanceTags() map[string]string {
	tags := map[string]string{}
	for _, spec := range d.TagSpecifications {
		if spec.ResourceType == account.TypeInstance {
			for _, tag := range spec.Tags {
				tags[tag.Key] = tag.Value
			}
		}
	}
	return tags
}

// AllSecurityGroupIDs returns the groups of the top level and of the network interfaces, each once.
func (d LaunchTemplateData) AllSecurityGroupIDs() []string {
	all := slices.Clone(d.SecurityGroupIDs)
	for _, nic := range d.NetworkInterfaces {
		all = append(all, nic.Groups...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// over returns base with each top-level field that d sets replaced.
func (d LaunchTemplateData) over(base LaunchTemplateData) LaunchTemplateData {
	merged := reflect.ValueOf(&base).Elem()
	for field, value := range reflect.ValueOf(d).Fields() {
		if !value.IsZero() {
			merged.FieldByIndex(field.Index).Set(value)
		}
	}
	return base
}

// check leaves the ids in d alone: as on AWS, they need to exist only when the template is used.
func (d LaunchTemplateData) check(bad *fault.List) {
	if len(d.Fields()) == 0 {
		bad.Add("LaunchTemplateData", "must set at least one field")
	}
	if script, err := base64.StdEncoding.DecodeString(d.UserData); err != nil {
		bad.Add("LaunchTemplateData.UserData", "is not base64 (%v); encode it, as with `base64 -w0 FILE`", err)
	} else if len(script) > MaxUserDataBytes {
		bad.Add("LaunchTemplateData.UserData", "is %d bytes before encoding, and the limit is %d; have it fetch the rest", len(script), MaxUserDataBytes)
	}
	taggable := []string{account.TypeInstance, "volume", "network-interface", "spot-instances-request", "elastic-gpu"}
	for i, spec := range d.TagSpecifications {
		field := fmt.Sprintf("LaunchTemplateData.TagSpecifications[%d]", i)
		if !slices.Contains(taggable, spec.ResourceType) {
			bad.Add(field+".ResourceType", "%q must be one of %s", spec.ResourceType, strings.Join(taggable, ", "))
		}
		if len(spec.Tags) > account.MaxTags {
			bad.Add(field+".Tags", "has %d tags, and the limit is %d", len(spec.Tags), account.MaxTags)
		}
		account.CheckTags(bad, field+".Tags", spec.Tags)
	}
}
