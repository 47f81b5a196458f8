package client

// FillRequest is the request of FillBucket, which is a conversation. Its one
// question is an ObjectETags, and the answer is a tar archive of the files to store,
// each named by its key.
type FillRequest struct {
	Bucket string `json:"bucket" wire:"required"`
	Prefix string `json:"prefix"`
}

// ObjectETags is the ETag of each object under a prefix, by key.
type ObjectETags map[string]string
