package policy

import (
	"maps"
	"slices"
	"strings"
)

// Keys are the values of condition keys, by names in lower case.
type Keys map[string][]string

// Set gives a key its values. An empty one is as good as none.
func (k Keys) Set(name string, values ...string) {
	if len(values) != 1 || values[0] != "" {
		k[strings.ToLower(name)] = values
	}
}

// SetTags gives each tag a key, such as aws:RequestTag/NAME. Its value may be empty.
func (k Keys) SetTags(prefix string, tags map[string]string) {
	for name, value := range tags {
		key := strings.ToLower(prefix + "/" + name)
		k[key] = append(k[key], value) // tags that differ only in case share a key
	}
}

// With adds other keys, which replace those of the same names.
func (k Keys) With(others Keys) Keys {
	maps.Copy(k, others)
	return k
}

// lookup returns a key's values, which are none if the request lacks it.
type lookup func(key string) (values []string, understood bool)

// understoodKeys are set whenever AWS would set them, so that their absence means
// what it means there. Those of the last line are in no call that Muster serves a role.
// One that ends in a slash is followed by a tag's name.
const understoodKeys = ` aws:arn aws:currenttime aws:epochtime aws:principalaccount aws:principalarn aws:principalisawsservice
	aws:principaltag/ aws:principaltype aws:requestedregion aws:requesttag/ aws:resourceaccount aws:resourcetag/ aws:securetransport
	aws:tagkeys aws:useragent aws:userid aws:viaawsservice aws:ec2instancesourcevpc
	ec2:instanceid ec2:region ec2:resourcetag/ ec2:sourceinstancearn
	s3:authtype s3:delimiter s3:existingobjecttag/ s3:if-match s3:if-none-match s3:max-keys s3:prefix s3:requestobjecttag/ s3:requestobjecttagkeys
	s3:resourceaccount s3:signatureversion s3:tlsversion s3:versionid s3:x-amz-acl s3:x-amz-content-sha256 s3:x-amz-copy-source
	s3:x-amz-metadata-directive s3:x-amz-server-side-encryption s3:x-amz-storage-class
	secretsmanager:resourcetag/ secretsmanager:secretid secretsmanager:versionid secretsmanager:versionstage ssm:recursive ssm:resourcetag/
	aws:calledvia aws:calledviafirst aws:calledvialast aws:sourceaccount aws:sourcearn aws:username ec2:createaction `

func isUnderstood(key string) bool {
	if slash := strings.IndexByte(key, '/'); slash >= 0 {
		key = key[:slash+1]
	}
	for understood := range strings.FieldsSeq(understoodKeys) {
		if strings.EqualFold(key, understood) {
			return true
		}
	}
	return false
}

// services are those that a role can call here. Statements about others decide nothing.
var services = []string{"ec2", "elasticfilesystem", "fsx", "pcs", "s3", "secretsmanager", "ssm"}

// Doubts returns what Muster does not understand in a policy, as words that follow its name.
func (d *Document) Doubts() (doubts []string) {
	for _, s := range d.statements {
		doubt := s.doubt(func(key string) ([]string, bool) { return nil, isUnderstood(key) })
		if doubt == "" || !slices.ContainsFunc(services, s.concerns) {
			continue
		}
		outcome := "so that Allow allows nothing here"
		if s.deny {
			outcome = "so that Deny may deny more here than on AWS"
		}
		if doubt += ", " + outcome; !slices.Contains(doubts, doubt) {
			doubts = append(doubts, doubt)
		}
	}
	return doubts
}

// concerns reports whether the statement may be about some action of a service.
func (s statement) concerns(service string) bool {
	return s.actions == nil || s.actions.not || slices.ContainsFunc(s.actions.values, func(action string) bool {
		named, _, _ := strings.Cut(strings.ToLower(action), ":")
		return patternOf(named).matches(service)
	})
}

// doubt says what in a statement is not understood, or is "".
func (s statement) doubt(keys lookup) string {
	if s.defect != nil {
		return "has a statement that AWS would refuse (it " + s.defect.Error() + ")"
	}
	var strange string
	noting := func(key string) ([]string, bool) {
		values, understood := keys(key)
		if !understood {
			strange = key
		}
		return values, understood
	}
	anything := func(pattern) truth { return no }
	if s.resources != nil {
		s.anyMatch(s.resources.values, noting, anything)
	}
	for _, c := range s.conditions {
		noting(c.key)
		s.anyMatch(c.values, noting, anything)
	}
	if strange == "" {
		return ""
	}
	return "uses the key " + strange + ", which Muster cannot evaluate"
}
