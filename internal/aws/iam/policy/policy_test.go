package policy

import (
	"strings"
	"testing"
)

const (
	roleARN    = "arn:aws:iam::000000000000:role/aws-pcs/nodes"
	sessionARN = "arn:aws:sts::000000000000:assumed-role/nodes/i-1"
	object     = "arn:aws:s3:::data/home/i-1/a:b"
	allowAll   = `{"Effect": "Allow", "Action": "*", "Resource": "*"}`
)

// document takes defects too, as the evaluation of a stored policy does.
func document(kind Kind, statements ...string) *Document {
	d, _ := Parse("the policy", kind, `{"Version": "2012-10-17", "Statement": [`+strings.Join(statements, ",")+`]}`)
	return d
}

func principal(statements ...string) *Principal {
	keys := Keys{}
	keys.SetTags("aws:PrincipalTag", map[string]string{"Node": "i-1", "Wild": "*"})
	return &Principal{Account: "000000000000", RoleARN: roleARN, SessionARN: sessionARN, Keys: keys, Policies: []*Document{document(Identity, statements...)}}
}

func reading() Request {
	keys := Keys{}
	keys.Set("aws:RequestedRegion", "us-east-1")
	keys.Set("aws:CurrentTime", "2030-01-31T12:00:00Z")
	keys.Set("aws:SecureTransport", "true")
	keys.Set("aws:TagKeys", "a", "b")
	keys.Set("s3:max-keys", "10")
	return Request{Action: "s3:GetObject", Resource: object, Keys: keys, Tags: map[string]string{"Team": "blue"}}
}

// Each statement is tried as an Allow and as a Deny. One that is not understood must come out against the request both times.
func TestWhenAStatementApplies(t *testing.T) {
	const anything = `"Action": "*", "Resource": "*"`
	when := func(condition string) string { return anything + `, "Condition": {` + condition + `}` }
	on := func(resource string) string { return `"Action": "*", "Resource": "` + resource + `"` }
	for members, want := range map[string]truth{
		`"Action": "S3:getobject", "Resource": "*"`:                  yes,
		`"Action": ["ec2:*", "s3:Get?bj*"], "Resource": "*"`:         yes,
		`"Action": "s3:GetObjectVersion", "Resource": "*"`:           no,
		`"NotAction": "s3:Put*", "Resource": "*"`:                    yes,
		`"NotAction": ["s3:Put*", "s3:Get*"], "Resource": "*"`:       no,
		`"Action": "*", "NotResource": "arn:aws:s3:::other/*"`:       yes,
		`"Action": "*", "NotResource": "arn:aws:s3:::data/*"`:        no,
		`"Action": "*", "NotResource": "arn:aws:s3:::${odd:key}/*"`:  unknown,
		`"Action": "*", "NotResource": "data/*"`:                     unknown,
		`"Action": "ec2:*", "Resource": "*", "Condition": {"X": {}}`: no,

		on("arn:*"):                  yes,
		on("arn:*:s3:::d*/*/a:b"):    yes,
		on("arn:aws:s3:::data"):      no,
		on("arn:aws:s3:::DATA/*"):    no,
		on("arn:aws:s3:*:*:b"):       no,
		on("arn:aws:s3:::data/${*}"): no,

		on("arn:aws:s3:::data/home/${aws:PrincipalTag/node}/*"):        yes,
		on("arn:aws:s3:::data/home/${aws:PrincipalTag/wild}/*"):        no,
		on("arn:aws:s3:::data/home/${aws:username}*"):                  no,
		on("arn:aws:s3:::data/${aws:PrincipalTag/nonesuch, 'home'}/*"): yes,

		when(`"StringEquals": {"AWS:requestedregion": ["eu-west-1", "us-east-1"]}`):                 yes,
		when(`"StringEquals": {"aws:RequestedRegion": "us-*"}`):                                     no,
		when(`"StringNotEquals": {"aws:RequestedRegion": ["eu-west-1", "us-east-1"]}`):              no,
		when(`"StringEqualsIgnoreCase": {"aws:ResourceTag/team": "BLUE"}`):                          yes,
		when(`"StringLike": {"aws:RequestedRegion": "us-*", "aws:ResourceTag/Team": "red"}`):        no,
		when(`"StringNotLike": {"s3:prefix": "home/*"}`):                                            yes,
		when(`"StringLike": {"s3:prefix": "*"}`):                                                    no,
		when(`"StringLikeIfExists": {"s3:prefix": "home/*"}`):                                       yes,
		when(`"Null": {"s3:prefix": true, "aws:TagKeys": "false"}`):                                 yes,
		when(`"Bool": {"aws:SecureTransport": false}`):                                              no,
		when(`"ArnLike": {"aws:ARN": "arn:aws:s3:::data/*"}`):                                       yes,
		when(`"NumericLessThanEquals": {"s3:max-keys": 10}`):                                        yes,
		when(`"NumericGreaterThan": {"s3:max-keys": "10"}`):                                         no,
		when(`"DateLessThan": {"aws:CurrentTime": "2030-02-01"}`):                                   yes,
		when(`"ForAllValues:StringEquals": {"aws:TagKeys": ["a", "b", "c"]}`):                       yes,
		when(`"ForAllValues:StringEquals": {"aws:TagKeys": "a"}`):                                   no,
		when(`"ForAllValues:StringEquals": {"s3:RequestObjectTagKeys": "a"}`):                       yes,
		when(`"ForAnyValue:StringNotEquals": {"aws:TagKeys": "a"}`):                                 yes,
		when(`"ForAnyValue:StringEquals": {"aws:CalledVia": "fsx.amazonaws.com"}`):                  no,
		when(`"NumericLessThan": {"s3:max-keys": "many"}`):                                          unknown,
		when(`"NotIpAddress": {"aws:SourceIp": "10.0.0.0/8"}`):                                      unknown,
		when(`"StringEqualsIfExists": {"aws:PrincipalOrgID": "o-1"}`):                               unknown,
		when(`"Null": {"aws:SourceVpce": "true"}`):                                                  unknown,
		when(`"StringIs": {"aws:RequestedRegion": "us-east-1"}`):                                    unknown,
		when(`"StringEquals": {"aws:SourceVpce": "vpce-1", "aws:RequestedRegion": "eu-west-1"}`):    no,
		anything + `, "Conditions": {"StringEquals": {"aws:RequestedRegion": "a misspelt member"}}`: unknown,
	} {
		allowed := principal(`{"Effect": "Allow", `+members+`}`).Evaluate(reading()) == nil
		denied := principal(allowAll, `{"Effect": "Deny", `+members+`}`).Evaluate(reading()) != nil
		if allowed != (want == yes) || denied != (want != no) {
			t.Errorf("%s: its Allow allows: %t; its Deny denies: %t", members, allowed, denied)
		}
	}
}

func TestPoliciesTogether(t *testing.T) {
	toSome := func(effect, principal string) *Document {
		return document(Resource, `{"Effect": "`+effect+`", `+principal+`, "Action": "s3:*", "Resource": "arn:aws:s3:::data/*"}`)
	}
	to := func(effect, arn string) *Document { return toSome(effect, `"Principal": {"AWS": "`+arn+`"}`) }
	const account, unallowed, denied = "arn:aws:iam::000000000000:root", "no identity-based policy allows the s3:GetObject action", "explicit deny in a resource-based"
	onlyEC2 := document(Identity, `{"Effect": "Allow", "Action": "ec2:*", "Resource": "*"}`)
	for name, c := range map[string]struct {
		own              []string
		boundary, bucket *Document
		want             string
	}{
		"no policy":                       {want: "User: " + sessionARN + " is not authorized to perform: s3:GetObject on resource: " + object + " because " + unallowed},
		"outside the boundary":            {own: []string{allowAll}, boundary: onlyEC2, want: "no permissions boundary allows"},
		"a boundary alone":                {boundary: document(Identity, allowAll), want: unallowed},
		"the bucket allows the role":      {bucket: to("Allow", roleARN)},
		"the same, under a boundary":      {bucket: to("Allow", roleARN), boundary: onlyEC2, want: "no permissions boundary allows"},
		"the bucket allows the session":   {bucket: to("Allow", sessionARN), boundary: onlyEC2},
		"the bucket allows another":       {bucket: to("Allow", roleARN+"2"), want: unallowed},
		"the bucket allows the account":   {bucket: to("Allow", account), want: unallowed},
		"the bucket denies the account":   {own: []string{allowAll}, bucket: to("Deny", account), want: denied},
		"the bucket denies another":       {own: []string{allowAll}, bucket: to("Deny", roleARN+"2")},
		"it denies all but the role":      {own: []string{allowAll}, bucket: toSome("Deny", `"NotPrincipal": {"AWS": "`+roleARN+`"}`)},
		"it denies all but the root":      {own: []string{allowAll}, bucket: toSome("Deny", `"NotPrincipal": {"AWS": "`+account+`"}`), want: denied},
		"it allows a service":             {bucket: toSome("Allow", `"Principal": {"Service": "logging.s3.amazonaws.com"}`), want: unallowed},
		"a stored text that is no policy": {own: []string{allowAll, `"text"`}, want: "must be a JSON object"},
	} {
		p, r, got := principal(c.own...), reading(), ""
		p.Boundary, r.Policy = c.boundary, c.bucket
		if denial := p.Evaluate(r); denial != nil {
			got = denial.Error()
		}
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhatAWSWouldRefuse(t *testing.T) {
	for statement, want := range map[string]string{
		`{"Effect": "allow", "Action": "*", "Resource": "*"}`:                                "Effect",
		`{"Effect": "Allow", "Resource": "*"}`:                                               "either Action or NotAction",
		`{"Effect": "Allow", "Action": "GetObject", "Resource": "*"}`:                        "SERVICE:ACTION",
		`{"Effect": "Allow", "Action": "*", "Resource": "bucket/*"}`:                         "neither * nor an ARN",
		`{"Effect": "Allow", "Action": "*", "Resource": "*", "Principal": "*"}`:              "Principal",
		`{"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": {"StringIs": {}}}`: `"StringIs"`,
	} {
		if _, err := Parse("", Identity, `{"Statement": `+statement+`}`); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", statement, err, want)
		}
	}
}

func TestDoubtsAreOnlyOfServicesThatARoleCanCall(t *testing.T) {
	doubts := document(Identity,
		`{"Effect": "Allow", "Action": "kms:Decrypt", "Resource": "*", "Condition": {"StringEquals": {"kms:ViaService": "ssm"}}}`,
		`{"Effect": "Allow", "Action": "s3:*", "Resource": "*", "Condition": {"StringEquals": {"aws:RequestedRegion": "us-east-1"}}}`,
		`{"Effect": "Deny", "Action": "*", "Resource": "*", "Condition": {"StringNotEquals": {"aws:SourceVpc": "vpc-1"}}}`,
	).Doubts()
	if len(doubts) != 1 || !strings.Contains(doubts[0], "aws:SourceVpc") || !strings.Contains(doubts[0], "Deny") {
		t.Errorf("got %q", doubts)
	}
}

func TestManagedPolicies(t *testing.T) {
	allows := func(name, action string) bool {
		text, _ := Managed(name)
		d, err := Parse(name, Identity, text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
		return (&Principal{Policies: []*Document{d}}).Evaluate(Request{Action: action, Resource: object}) == nil
	}
	for action, want := range map[string]string{
		"s3:DeleteObjectVersion":        "AdministratorAccess AmazonS3FullAccess PowerUserAccess",
		"secretsmanager:GetSecretValue": "AWSSecretsManagerClientReadOnlyAccess AdministratorAccess PowerUserAccess SecretsManagerReadWrite",
		"ssm:GetParametersByPath":       "AdministratorAccess AmazonSSMFullAccess AmazonSSMReadOnlyAccess PowerUserAccess ReadOnlyAccess",
	} {
		var got []string
		for _, name := range append(ManagedNames(), "Nonesuch") {
			if allows(name, action) {
				got = append(got, name)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s is allowed by %s, want %s", action, got, want)
		}
	}
}

func FuzzPolicy(f *testing.F) {
	f.Add(`{"Version": "2012-10-17", "Statement": {"Effect": "Deny", "NotAction": "a:*", "Resource": "arn:${a, 'b'}", "Condition": {"Bool": {"k": [1, null]}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		d, _ := Parse("", Identity, text)
		d.Doubts()
		if (&Principal{Boundary: d}).Evaluate(reading()) == nil {
			t.Error("a boundary alone allowed a request")
		}
	})
}
