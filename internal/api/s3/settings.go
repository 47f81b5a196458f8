package s3

import (
	"bytes"
	"encoding/xml"
	"net/http"

	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/pcs/rights"
)

// maxSettingBytes is S3's limit on a policy, which is the largest of the settings.
const maxSettingBytes = 20 << 10

// setting is a document of a bucket's that is kept and given back. Only the policy has an effect.
type setting struct {
	// name ends the names of its operations.
	name, selector string
	// root is the document's element. A policy has none, being JSON.
	root       string
	notSetCode string
}

var settings = []setting{
	{"BucketEncryption", "encryption", "ServerSideEncryptionConfiguration", "ServerSideEncryptionConfigurationNotFoundError"},
	{"BucketOwnershipControls", "ownershipControls", "OwnershipControls", "OwnershipControlsNotFoundError"},
	{"BucketPolicy", rights.BucketPolicySetting, "", "NoSuchBucketPolicy"},
	{"PublicAccessBlock", "publicAccessBlock", "PublicAccessBlockConfiguration", "NoSuchPublicAccessBlockConfiguration"},
}

func (s setting) get(c *call) error {
	b, err := c.store.Bucket(c.ctx(), c.bucket)
	if err != nil {
		return err
	}
	document, isSet := b.Settings[s.selector]
	if !isSet {
		return notSet(s.notSetCode)(c)
	}
	contentType := xmlType
	if s.root == "" {
		contentType = "application/json"
	}
	wire.Reply(c.w, http.StatusOK, contentType, []byte(document))
	return nil
}

func (s setting) put(c *call) error {
	content, err := c.content()
	if err != nil {
		return err
	}
	if content.Size > maxSettingBytes {
		return errorf(http.StatusBadRequest, "MaxMessageLengthExceeded", "the document has %d bytes, and the limit is %d; send less", content.Size, maxSettingBytes)
	}
	var document bytes.Buffer
	if _, err := content.CopyTo(&document); err != nil {
		return err
	}
	notices, err := s.check(document.String())
	if err != nil {
		return err
	}
	if err := c.store.SetSetting(c.ctx(), c.bucket, s.selector, document.String()); err != nil {
		return err
	}
	for _, notice := range notices {
		c.log.Warn(notice, "bucket", c.bucket, "setting", s.selector)
	}
	return nil
}

// check returns the notices of a sound document.
func (s setting) check(document string) (notices []string, err error) {
	if s.root == "" {
		if notices, err = rights.CheckBucketPolicy(document); err != nil {
			return nil, errorf(http.StatusBadRequest, "MalformedPolicy", "the policy: %v", err)
		}
		return notices, nil
	}
	var root element
	if err := xml.Unmarshal([]byte(document), &root); err != nil || root.XMLName.Local != s.root {
		return nil, malformed("the request's body must be one XML element named %s", s.root)
	}
	return []string{"a bucket's setting is recorded, and has no effect here"}, nil
}

func (s setting) delete(c *call) error {
	return c.noContent(c.store.SetSetting(c.ctx(), c.bucket, s.selector, ""))
}

// notSet answers a request for a configuration that the bucket does not have.
func notSet(code string) func(*call) error {
	return func(c *call) error {
		if _, err := c.store.Bucket(c.ctx(), c.bucket); err != nil {
			return err
		}
		return errorf(http.StatusNotFound, code, "the bucket %s has no such configuration", c.bucket)
	}
}

// always answers a request for a configuration that every bucket has, and that cannot be changed.
func always(root string, value any) func(*call) error {
	return func(c *call) error {
		if _, err := c.store.Bucket(c.ctx(), c.bucket); err != nil {
			return err
		}
		return c.reply(root, value)
	}
}

// ownerHasFullControl is the one access control list.
func ownerHasFullControl() any {
	type grantee struct {
		// The prefix is spelt out, as some clients look for xsi:type by that name.
		Schema string `xml:"xmlns:xsi,attr"`
		Type   string `xml:"xsi:type,attr"`
		ID     string
	}
	return struct {
		Owner      *owner
		Grantee    grantee `xml:"AccessControlList>Grant>Grantee"`
		Permission string  `xml:"AccessControlList>Grant>Permission"`
	}{theOwner, grantee{"http://www.w3.org/2001/XMLSchema-instance", "CanonicalUser", theOwner.ID}, "FULL_CONTROL"}
}

// settingOperations has what Terraform reads of a bucket at every refresh, and the changes of settings.
func settingOperations(checksums []string) []operation {
	read := func(name, selector string, run func(*call) error) operation {
		return operation{name, http.MethodGet, onBucket, selector, run, nil, nil}
	}
	all := []operation{
		read("GetBucketAccelerateConfiguration", "accelerate", always("AccelerateConfiguration", struct{}{})),
		read("GetBucketAcl", "acl", always("AccessControlPolicy", ownerHasFullControl())),
		read("GetBucketLogging", "logging", always("BucketLoggingStatus", struct{}{})),
		read("GetBucketRequestPayment", "requestPayment", always("RequestPaymentConfiguration", struct{ Payer string }{"BucketOwner"})),
		read("GetBucketCors", "cors", notSet("NoSuchCORSConfiguration")),
		read("GetBucketLifecycleConfiguration", "lifecycle", notSet("NoSuchLifecycleConfiguration")),
		read("GetBucketReplication", "replication", notSet("ReplicationConfigurationNotFoundError")),
		read("GetBucketWebsite", "website", notSet("NoSuchWebsiteConfiguration")),
		read("GetObjectLockConfiguration", "object-lock", notSet("ObjectLockConfigurationNotFoundError")),
	}
	for _, s := range settings {
		all = append(all, read("Get"+s.name, s.selector, s.get),
			operation{"Put" + s.name, http.MethodPut, onBucket, s.selector, s.put, nil, checksums},
			operation{"Delete" + s.name, http.MethodDelete, onBucket, s.selector, s.delete, nil, nil})
	}
	return all
}
