package client

import (
	"time"
)

// Key is an access key. Its secret is shown once, when it is added.
type Key struct {
	Name            string    `json:"name"`
	AccessKeyID     string    `json:"accessKeyId"`
	SecretAccessKey string    `json:"secretAccessKey,omitempty"`
	ReadOnly        bool      `json:"readOnly"`
	CreatedAt       time.Time `json:"createdAt,omitzero"`
}

// AddKeyRequest is the input of AddKey.
type AddKeyRequest struct {
	Name     string `json:"name"`
	ReadOnly bool   `json:"readOnly"`
}

// RevokeKeyRequest is the input of RevokeKey.
type RevokeKeyRequest struct {
	// Key is a name or an id.
	Key string `json:"key"`
}

// Keys is the output of ListKeys.
type Keys struct {
	Keys []Key `json:"keys"`
}

// TokenRequest is the input of MintToken.
type TokenRequest struct {
	Cluster         string `json:"cluster" wire:"required"`
	User            string `json:"user" wire:"required"`
	LifetimeSeconds int64  `json:"lifetimeSeconds"`
}

// Token is the reply of MintToken.
type Token struct {
	Token     string    `json:"token"`
	User      string    `json:"user"`
	ExpiresAt time.Time `json:"expiresAt"`
	// URL is slurmrestd's, on the cluster's own network.
	URL string `json:"url"`
}
