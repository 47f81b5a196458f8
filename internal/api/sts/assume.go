package sts

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/api/wire/query"
	"github.com/muster-hpc/muster/internal/aws/account"
	"github.com/muster-hpc/muster/internal/aws/iam"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// cdkRolePrefix starts the names of the roles that `cdk bootstrap` would make.
const cdkRolePrefix = "cdk-"

const minSessionSeconds, defaultSessionSeconds = 900, 3600

var (
	roleARN = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^arn:aws[a-z-]*:iam::(\d{12}):role/(?:[!-~]{1,510}/)?([\w+=,.@-]{1,64})$`)
	})
	sessionName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w+=,.@-]{2,64}$`) })
)

// assumeInput lacks Policy and PolicyArns, so that a caller who asks for a narrower key is refused.
type assumeInput struct {
	RoleARN, RoleSessionName string `query:",required"`
	DurationSeconds          *int
	// Only policies would read these.
	ExternalID        string
	Tags              []account.Tag
	TransitiveTagKeys []string
}

type assumed struct {
	Credentials     credentials
	AssumedRoleUser struct{ ARN, AssumedRoleID string }
}

type credentials struct {
	AccessKeyID, SecretAccessKey, SessionToken string
	Expiration                                 time.Time
}

// Sessions issues temporary keys. *access.Keyring implements it.
type Sessions interface {
	// Issue returns false unless keyID is that of a lasting key.
	Issue(keyID string, expiry time.Time) (id, secret string, ok bool)
}

type assumer struct {
	db       *store.DB
	sessions Sessions
}

func (a assumer) assumeRole(ctx context.Context, r *wire.Request, in assumeInput) (out assumed, err error) {
	if !sessionName().MatchString(in.RoleSessionName) {
		return out, query.Errorf(validationError, "RoleSessionName: %.100q must be 2 to 64 letters, digits or + = , . @ _ -", in.RoleSessionName)
	}
	role, err := a.findRole(ctx, in.RoleARN)
	if err != nil {
		return out, err
	}
	seconds := defaultSessionSeconds
	if in.DurationSeconds != nil {
		seconds = *in.DurationSeconds
	}
	if seconds < minSessionSeconds || seconds > role.MaxSessionSeconds {
		return out, query.Errorf(validationError, "DurationSeconds: must be %d to %d for this role, not %d", minSessionSeconds, role.MaxSessionSeconds, seconds)
	}
	expiry := time.Now().Add(time.Duration(seconds) * time.Second).Truncate(time.Second)
	keyID, secret, ok := a.sessions.Issue(r.Caller.AccessKeyID, expiry)
	if !ok { // or a temporary key could renew itself for ever
		return out, denied("a temporary key cannot assume a role; use the key that `muster env` prints")
	}
	out.Credentials = credentials{keyID, secret, keyID, expiry} // clients insist on a token, but the key needs none
	out.AssumedRoleUser.ARN = account.ARN("sts", r.Region, "assumed-role/"+role.Name+"/"+in.RoleSessionName)
	out.AssumedRoleUser.AssumedRoleID = role.ID + ":" + in.RoleSessionName
	return out, nil
}

// findRole makes up a role of CDK's that does not exist.
func (a assumer) findRole(ctx context.Context, arn string) (*iam.Role, error) {
	match := roleARN().FindStringSubmatch(arn)
	if match == nil {
		return nil, query.Errorf(validationError, "RoleArn: %.700q must be a role's ARN, such as arn:aws:iam::%s:role/NAME", arn, account.ID)
	}
	owner, name := match[1], match[2]
	if owner != account.ID {
		return nil, denied("the role is of the account %s, and Muster has only the account %s", owner, account.ID)
	}
	role, err := store.Read(ctx, a.db, func(tx *store.Tx) (*iam.Role, error) { return iam.GetRole(tx, name) })
	switch {
	case !fault.Is(err, fault.KindNotFound):
		return role, err
	case !strings.HasPrefix(name, cdkRolePrefix):
		return nil, denied("%v; create it first", err)
	}
	return &iam.Role{Entity: iam.Entity{Record: account.Record{ID: name}, Name: name}, MaxSessionSeconds: defaultSessionSeconds}, nil
}

const validationError = "ValidationError"

func denied(format string, args ...any) error {
	refusal := query.Errorf("AccessDenied", format, args...)
	refusal.Status = http.StatusForbidden
	return refusal
}
