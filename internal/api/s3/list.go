package s3

import (
	"encoding/base64"
	"encoding/xml"
	"net/url"
	"strings"

	"github.com/muster-hpc/muster/internal/aws/s3"
)

// listing is what the replies of all listings share.
type listing struct {
	Prefix                  string
	Delimiter, EncodingType string `xml:",omitempty"`
	IsTruncated             bool
	CommonPrefixes          []folder
}

type folder struct{ Prefix string }

// encode writes a key as the request asks, since XML cannot hold every character.
func (c *call) encode(key string) string {
	if c.query.Has("encoding-type") {
		return strings.ReplaceAll(url.QueryEscape(key), "%2F", "/")
	}
	return key
}

// listQuery reads a listing's parameters, of which the named one is its limit.
func (c *call) listQuery(limitName string, after s3.Marker) (s3.Query, error) {
	if encoding := c.query.Get("encoding-type"); c.query.Has("encoding-type") && encoding != "url" {
		return s3.Query{}, invalidArgument("encoding-type must be url, not %.40q", encoding)
	}
	limit, err := c.count(limitName, s3.MaxPage)
	return s3.Query{Prefix: c.query.Get("prefix"), Delimiter: c.query.Get("delimiter"), After: after, Limit: min(limit, s3.MaxPage)}, err
}

func (c *call) listing(q s3.Query, folders []string, next s3.Marker) listing {
	l := listing{Prefix: c.encode(q.Prefix), Delimiter: c.encode(q.Delimiter), EncodingType: c.query.Get("encoding-type"), IsTruncated: next.Key != ""}
	for _, name := range folders {
		l.CommonPrefixes = append(l.CommonPrefixes, folder{c.encode(name)})
	}
	return l
}

// objectEntry is an object, a version or a delete marker, as its XMLName says.
type objectEntry struct {
	XMLName           xml.Name
	Key, LastModified string
	VersionID         string `xml:"VersionId,omitempty"`
	IsLatest          *bool
	Owner             *owner
	*contentFacts
}

type contentFacts struct {
	ETag, ChecksumType, StorageClass string
	ChecksumAlgorithm                s3.Algorithm
	Size                             int64
}

func (c *call) entry(name string, o *s3.Object, owner *owner) objectEntry {
	entry := objectEntry{XMLName: xml.Name{Local: "DeleteMarker"}, Key: c.encode(o.Key), LastModified: timestamp(o.ModifiedAt), Owner: owner}
	if !o.DeleteMarker {
		entry.XMLName.Local = name
		entry.contentFacts = &contentFacts{quoted(o.ETag), checksumType(o.Checksum.Composite()), storageClass, o.Checksum.Algorithm, o.Size}
	}
	return entry
}

type objectListing struct {
	Name    string
	MaxKeys int
	listing
	Entries []objectEntry
}

// currentObjects does what the two versions of ListObjects share.
func (c *call) currentObjects(after string, owner *owner) (out objectListing, next string, err error) {
	q, err := c.listQuery("max-keys", s3.Marker{Key: after})
	if err != nil {
		return out, "", err
	}
	page, err := c.store.List(c.ctx(), c.bucket, q)
	out = objectListing{Name: c.bucket, MaxKeys: q.Limit, listing: c.listing(q, page.Folders, page.Next)}
	for _, o := range page.Items {
		out.Entries = append(out.Entries, c.entry("Contents", o, owner))
	}
	return out, page.Next.Key, err
}

func (c *call) listObjects() error {
	marker := c.query.Get("marker")
	out, next, err := c.currentObjects(marker, theOwner)
	if err != nil {
		return err
	}
	return c.reply("ListBucketResult", struct {
		objectListing
		Marker     string
		NextMarker string `xml:",omitempty"`
	}{out, c.encode(marker), c.encode(next)})
}

func (c *call) listObjectsV2() error {
	if version := c.query.Get("list-type"); version != "2" {
		return invalidArgument("list-type must be 2, not %.40q", version)
	}
	after, token := c.query.Get("start-after"), c.query.Get("continuation-token")
	if token != "" {
		key, err := base64.RawURLEncoding.DecodeString(token)
		if err != nil {
			return invalidArgument("continuation-token is not a token from this listing; pass the last reply's token, or none")
		}
		after = string(key)
	}
	var owner *owner
	if strings.EqualFold(c.query.Get("fetch-owner"), "true") {
		owner = theOwner
	}
	out, next, err := c.currentObjects(after, owner)
	if err != nil {
		return err
	}
	return c.reply("ListBucketResult", struct {
		objectListing
		KeyCount                                             int
		StartAfter, ContinuationToken, NextContinuationToken string `xml:",omitempty"`
	}{out, len(out.Entries) + len(out.CommonPrefixes), c.encode(c.query.Get("start-after")), token, base64.RawURLEncoding.EncodeToString([]byte(next))})
}

func (c *call) listVersions() error {
	q, err := c.listQuery("max-keys", s3.Marker{Key: c.query.Get("key-marker"), ID: c.query.Get("version-id-marker")})
	if err != nil {
		return err
	}
	page, err := c.store.ListVersions(c.ctx(), c.bucket, q)
	if err != nil {
		return err
	}
	out := objectListing{Name: c.bucket, MaxKeys: q.Limit, listing: c.listing(q, page.Folders, page.Next)}
	for _, o := range page.Items {
		entry := c.entry("Version", o, theOwner)
		entry.VersionID, entry.IsLatest = o.VersionID, &o.Latest
		out.Entries = append(out.Entries, entry)
	}
	return c.reply("ListVersionsResult", struct {
		objectListing
		KeyMarker     string
		IDMarker      string `xml:"VersionIdMarker"`
		NextKeyMarker string `xml:",omitempty"`
		NextIDMarker  string `xml:"NextVersionIdMarker,omitempty"`
	}{out, c.encode(q.After.Key), q.After.ID, c.encode(page.Next.Key), page.Next.ID})
}

type uploadEntry struct {
	Key, Initiated string
	ID             string `xml:"UploadId"`
	uploadFacts
}

func (c *call) listUploads() error {
	q, err := c.listQuery("max-uploads", s3.Marker{Key: c.query.Get("key-marker"), ID: c.query.Get("upload-id-marker")})
	if err != nil {
		return err
	}
	page, err := c.store.ListUploads(c.ctx(), c.bucket, q)
	if err != nil {
		return err
	}
	var entries []uploadEntry
	for _, u := range page.Items {
		entries = append(entries, uploadEntry{c.encode(u.Key), timestamp(u.StartedAt), u.ID, factsOf(u)})
	}
	return c.reply("ListMultipartUploadsResult", struct {
		Bucket     string
		MaxUploads int
		listing
		Upload        []uploadEntry
		KeyMarker     string
		IDMarker      string `xml:"UploadIdMarker"`
		NextKeyMarker string `xml:",omitempty"`
		NextIDMarker  string `xml:"NextUploadIdMarker,omitempty"`
	}{c.bucket, q.Limit, c.listing(q, page.Folders, page.Next), entries, c.encode(q.After.Key), q.After.ID, c.encode(page.Next.Key), page.Next.ID})
}
