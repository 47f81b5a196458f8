package client

import (
	"time"

	"github.com/muster-hpc/muster/internal/pcs/downtime"
)

// Stopping is the reply of PrepareToStop, which is to be repeated until WarningJobs is false and ShuttingDown is 0.
type Stopping struct {
	// WarningJobs is true while jobs are being got off their nodes. EndingJobs
	// counts those that have been sent SIGTERM, and have until JobsDeadline.
	WarningJobs  bool      `json:"warningJobs,omitempty"`
	EndingJobs   int       `json:"endingJobs,omitempty"`
	JobsDeadline time.Time `json:"jobsDeadline,omitzero"`
	// JobsWarned is true once that is done in every cluster. Failures name those where it could not be.
	JobsWarned bool                      `json:"jobsWarned,omitempty"`
	Failures   []string                  `json:"failures,omitempty"`
	Jobs       []downtime.InterruptedJob `json:"jobs,omitempty"`
	// ShuttingDown counts the nodes that are running their shutdown scripts.
	ShuttingDown int `json:"shuttingDown"`
}

// Server describes a running server.
type Server struct {
	Version string         `json:"version"`
	Listen  string         `json:"listen"`
	Egress  string         `json:"egress"`
	Secure  SecureEndpoint `json:"tls,omitzero"`
	// Settings is a digest of the muster.yaml that the server read.
	Settings string `json:"settings"`
	// Background is true if `muster up` started the server.
	Background bool `json:"background"`
	// Settling is true for the moment after a start in which live instances are given muster.yaml's accounts.
	Settling bool `json:"settling,omitempty"`
}

// SecureEndpoint is where other machines reach the API.
type SecureEndpoint struct {
	URL string `json:"url"`
	// Authority is the PEM certificate that clients must trust, unless the operator gave the server its own.
	Authority string `json:"authority,omitempty"`
}

// ConsoleLink is the reply of GetConsoleLink.
type ConsoleLink struct {
	// Path follows the server's endpoint. It signs one browser in, with the caller's key.
	Path      string    `json:"path"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// AdoptRequest is the request of Adopt.
type AdoptRequest struct {
	IDs []string `json:"ids" wire:"required"`
}

// AdoptReply is the reply of Adopt.
type AdoptReply struct {
	Adopted []Adopted `json:"adopted"`
}

// Adopted says what an id now stands for.
type Adopted struct {
	ID          string `json:"id"`
	Description string `json:"description"`
	// Created is false if the id existed already.
	Created bool `json:"created"`
}
