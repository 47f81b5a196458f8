package s3

import (
	"cmp"

	"github.com/muster-hpc/muster/internal/aws/s3"
)

func (c *call) deleteObject() error {
	ref, err := c.ref()
	if err != nil {
		return err
	}
	outcomes, err := c.store.Delete(c.ctx(), c.bucket, s3.Deletion{Key: c.key, VersionID: ref.VersionID, ETag: c.header("If-Match")})
	if err != nil {
		return err
	}
	outcome := outcomes[0]
	if outcome.MarkerID != "" {
		c.w.Header().Set(deleteMarkerHeader, "true")
	}
	c.setVersion(versionHeader, cmp.Or(outcome.MarkerID, ref.VersionID))
	return c.noContent(outcome.Refused)
}

type deleteRequest struct {
	strict
	Quiet  bool
	Object []struct {
		strict
		Key, ETag string
		VersionID string `xml:"VersionId"`
	}
}

// deleteEntry is an object that was deleted or, with a Code, one that was not.
type deleteEntry struct {
	Key           string
	VersionID     string `xml:"VersionId,omitempty"`
	DeleteMarker  bool   `xml:",omitempty"`
	MarkerID      string `xml:"DeleteMarkerVersionId,omitempty"`
	Code, Message string `xml:",omitempty"`
}

func (c *call) deleteObjects() error {
	var in deleteRequest
	if err := c.document(&in); err != nil {
		return err
	}
	if len(in.Object) < 1 || len(in.Object) > s3.MaxPage {
		return malformed("the request must name 1 to %d objects, not %d", s3.MaxPage, len(in.Object))
	}
	var deletions []s3.Deletion
	var out struct{ Deleted, Error []deleteEntry }
	for _, o := range in.Object {
		if err := o.check(); err != nil {
			return err
		}
		if err := cmp.Or(c.checkNotScript(o.Key), c.authorizeDeletion(o.Key, o.VersionID)); err != nil {
			reply := c.toReply(err)
			out.Error = append(out.Error, deleteEntry{Key: o.Key, VersionID: o.VersionID, Code: reply.Code, Message: reply.Message})
			continue
		}
		deletions = append(deletions, s3.Deletion{Key: o.Key, VersionID: o.VersionID, ETag: o.ETag})
	}
	outcomes, err := c.store.Delete(c.ctx(), c.bucket, deletions...)
	if err != nil {
		return err
	}
	for i, outcome := range outcomes {
		entry := deleteEntry{Key: deletions[i].Key, VersionID: deletions[i].VersionID, DeleteMarker: outcome.MarkerID != "", MarkerID: outcome.MarkerID}
		if outcome.Refused != nil {
			reply := c.toReply(outcome.Refused)
			entry.Code, entry.Message = reply.Code, reply.Message
			out.Error = append(out.Error, entry)
		} else if !in.Quiet {
			out.Deleted = append(out.Deleted, entry)
		}
	}
	return c.reply("DeleteResult", out)
}
