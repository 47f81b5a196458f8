package iam

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/aws/iam"
)

type profile struct {
	Path, InstanceProfileName, InstanceProfileID, ARN string
	CreateDate                                        time.Time
	Roles                                             []role
	Tags                                              []tag
}

func (c call) toProfile(p *iam.InstanceProfile) (profile, error) {
	out := profile{
		Path: p.Path, InstanceProfileName: p.Name, InstanceProfileID: p.ID, ARN: p.ARN,
		CreateDate: p.CreatedAt, Roles: []role{}, Tags: toTags(p.Tags),
	}
	if p.RoleName != "" {
		r, err := iam.GetRole(c.tx, p.RoleName)
		if err != nil {
			return out, err
		}
		out.Roles = append(out.Roles, toRole(r))
	}
	return out, nil
}

type profileRef struct {
	InstanceProfileName string `query:",required"`
}

type profileOutput struct{ InstanceProfile profile }

func (c call) profileReply(p *iam.InstanceProfile, err error) (out profileOutput, _ error) {
	if err == nil {
		out.InstanceProfile, err = c.toProfile(p)
	}
	return out, err
}

func createProfile(c call, in struct {
	profileRef
	Path string
	Tags []tag
}) (profileOutput, error) {
	return c.profileReply(iam.CreateInstanceProfile(c.tx, c.region, in.InstanceProfileName, in.Path, fromTags(in.Tags)))
}

func getProfile(c call, in profileRef) (profileOutput, error) {
	return c.profileReply(iam.InstanceProfileNamed(c.tx, in.InstanceProfileName))
}

type profileList struct {
	InstanceProfiles []profile
	paged
}

func (c call) pageProfiles(in paging, all []*iam.InstanceProfile) (out profileList, err error) {
	if all, out.paged, err = page(in, all, func(p *iam.InstanceProfile) string { return p.Name + " " + p.ARN }); err != nil {
		return out, err
	}
	out.InstanceProfiles = make([]profile, len(all))
	for i, p := range all {
		if out.InstanceProfiles[i], err = c.toProfile(p); err != nil {
			return out, err
		}
	}
	return out, nil
}

func listProfiles(c call, in listByPath) (profileList, error) {
	all, err := iam.ListInstanceProfiles(c.tx)
	if err != nil {
		return profileList{}, err
	}
	return c.pageProfiles(in.paging, slices.DeleteFunc(all, func(p *iam.InstanceProfile) bool { return !strings.HasPrefix(p.Path, in.PathPrefix) }))
}

func listProfilesForRole(c call, in listByRole) (profileList, error) {
	all, err := iam.ListInstanceProfilesForRole(c.tx, in.RoleName)
	if err != nil {
		return profileList{}, err
	}
	return c.pageProfiles(in.paging, all)
}

type membership struct {
	profileRef
	roleRef
}

func addRoleToProfile(c call, in membership) (none, error) {
	return none{}, iam.AddRoleToInstanceProfile(c.tx, in.InstanceProfileName, in.RoleName)
}

func removeRoleFromProfile(c call, in membership) (none, error) {
	return none{}, iam.RemoveRoleFromInstanceProfile(c.tx, in.InstanceProfileName, in.RoleName)
}

func deleteProfile(c call, in profileRef) (none, error) {
	return none{}, iam.DeleteInstanceProfile(c.tx, in.InstanceProfileName)
}

func tagProfile(c call, in struct {
	profileRef
	Tags []tag
}) (none, error) {
	return none{}, iam.TagInstanceProfile(c.tx, in.InstanceProfileName, fromTags(in.Tags), nil)
}

func untagProfile(c call, in struct {
	profileRef
	TagKeys []string
}) (none, error) {
	return none{}, iam.TagInstanceProfile(c.tx, in.InstanceProfileName, nil, in.TagKeys)
}

func listProfileTags(c call, in struct {
	profileRef
	paging
}) (tagList, error) {
	p, err := iam.InstanceProfileNamed(c.tx, in.InstanceProfileName)
	if err != nil {
		return tagList{}, err
	}
	return listTags(in.paging, p.Tags)
}
